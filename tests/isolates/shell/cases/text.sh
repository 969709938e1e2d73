#### cat-options
printf 'a\n\n\n\tb\x01\xff' > f; cat -s f; echo; cat -b f; echo; cat -E f; echo; cat -T f; echo; cat -v f; echo; cat -e f; cat -t f; cat -n f a.txt
#### cat-missing
cat a.txt nope b.txt; echo $?; cat src; echo $?; echo in | cat a.txt - b.txt
#### cat-no-stdin
cat; echo done
#### head-forms
head -n 2 a.txt; head -1 b.txt; head -n -1 a.txt; head -c 7 a.txt; head -c -3 a.txt; head -n1 a.txt b.txt; head -qn1 a.txt b.txt; head -vn1 a.txt; head --lines=1 a.txt; head -n 0 a.txt
#### tail-forms
tail -n 1 a.txt; tail -2 b.txt; tail -n +3 b.txt; tail -c 4 a.txt; tail -c +15 a.txt; tail -n1 a.txt b.txt; tail -qn1 a.txt b.txt; tail -vn1 a.txt; printf 'a\nb' | tail -1; tail -n 0 a.txt
#### head-of-endless
yes | head -3; yes ab c | head -n 2; seq 1000000 | head -1; yes | head -c 300000 | wc -l
#### wc-forms
wc a.txt b.txt; wc -w README.md; wc -m README.md; wc -lc a.txt; wc -L a.txt; cat a.txt | wc; wc -l < a.txt; wc -l nope a.txt; printf 'no newline' | wc -l; wc < a.txt; cat a.txt | wc -lw
#### tee-forms
echo a | tee x y; echo b | tee -a x >/dev/null; cat x y; echo c | tee nodir/z; echo $?; echo d | tee /dev/stderr
#### seq-forms
seq 3; seq 2 4; seq 10 -3 1; seq -w 8 10; seq -s ' ' 3; seq 0.5 0.5 2; seq -f 'n%03g' 2; seq 3 1; seq 200000 | tail -1; seq -2 0
#### sort-forms
printf '10\n9\nb\nA\na\n-1\n2.5\n9\n' > f; sort f; sort -n f; sort -r f; sort -u f; sort -f f; sort -nu f; sort -rn f; sort -g f
#### sort-keys
sort -t, -k2,2 -k3,3n data.csv; sort -t, -k2 data.csv; sort -s -t, -k2,2 data.csv; sort -t, -u -k2,2 data.csv; sort -k3,3 -k1,1r app.log; sort -t, -k1.2 data.csv; sort -t, -k3 -n -r data.csv
#### sort-blanks
printf 'x  b\ny a\n z c\n' > f; sort -k2 f; sort -b -k2 f; sort -k2b f; sort -b f; printf 'a-c\nab\n' | sort -d
#### sort-output
sort -r -o a.txt a.txt; cat a.txt; sort -c a.txt; echo $?; sort -c b.txt; echo $?; sort a.txt b.txt; printf 'b\na' | sort; sort nope; echo $?
#### sort-versions
printf 'v1.10.0\nv1.2.0\nv1.2.0-rc1\nv1.2\nfile10.txt\nfile2.txt\n' | sort -V; printf '1.5K\n900\n1M\n-2K\n' | sort -hr
#### sort-binary
printf 'b\xff\na\xfe\nb\x80\n' | sort | od -An -tx1
#### uniq-forms
printf 'a\na\nA\nb\nc\nc\n' > f; uniq f; uniq -c f; uniq -d f; uniq -u f; uniq -i f; uniq -ci f; uniq -D f; printf '1 x\n2 x\n3 y\n' | uniq -f1; printf 'ax\nbx\n' | uniq -s1; printf 'ax\nay\n' | uniq -w1; uniq f g
#### cut-forms
cut -d, -f1,3 data.csv; cut -d, -f2- data.csv; cut -c1-3 a.txt; cut -c-2,5- a.txt; cut -b2 a.txt; cut -d, -f3,1 data.csv; cut -d, --complement -f2 data.csv; cut -d, -f2 a.txt; cut -s -d, -f2 a.txt; printf 'a\tb' | cut -f2; cut -d, -f1,2 --output-delimiter=' | ' data.csv; cut -d' ' -f3 app.log
#### cut-multibyte
echo 'éa日b' | cut -c1-3 | od -An -tx1
#### tr-forms
echo Hello World | tr '[:upper:]' '[:lower:]'; echo abc | tr abc x; echo 'a  b,,c' | tr -s ' ,' '\n'; echo a1b2 | tr -d 0-9; echo 'a b' | tr -c 'a-z\n' _; printf 'a\r\n' | tr -d '\r' | od -c; printf 'a\0b' | tr '\0' '\n'; echo abc | tr 'a-z' 'n-za-m'; echo 'a.b' | tr -cs '[:alpha:]' '\n'; echo 'a\b' | tr '\\' /; echo abc | tr -t abc x; echo aab1 | tr -ds 0-9 a
#### tr-bytes
echo 'é' | tr 'é' 'e' | od -An -tx1; printf '\xff\x00a' | tr '\377' x | od -An -tx1
#### paste-forms
paste a.txt b.txt; paste -d, a.txt b.txt; paste -s a.txt; paste -sd+ a.txt b.txt; seq 5 | paste - -; seq 4 | paste -sd',;'; paste -d'\n' a.txt b.txt
#### comm-forms
comm a.txt b.txt; comm -23 a.txt b.txt; comm -13 a.txt b.txt; comm -3 a.txt b.txt; comm a.txt data.csv; echo $?; comm data.csv data.csv | wc -l
#### join-forms
printf '1 a\n2 b\n3 c\n' > l; printf '1 x\n3 y\n3 z\n4 w\n' > r; join l r; join -a1 l r; join -v2 l r; tr ' ' , <l >l2; tr ' ' , <r >r2; join -t, -1 1 -2 1 l2 r2
#### nl-forms
nl README.md; nl -ba -w3 -s': ' a.txt; nl -v10 -i5 -nrz a.txt; nl -n ln a.txt
#### tac-rev
tac a.txt b.txt; rev a.txt; echo 'café日' | rev; printf 'a\nb' | tac; printf 'ab' | rev
#### fold-forms
fold -w 20 app.log | head -4; fold -s -w 20 app.log | head -4; echo abcdefgh | fold --width=3
#### expand-forms
printf 'a\tb\n\tc\n' | expand; printf 'a\tb\n' | expand -t 4
#### column-forms
column -t app.log; printf 'a,,c\nlong,é,x\n' | column -t -s,; column -t -s, -o ' | ' data.csv
#### split-forms
split -l 2 b.txt part_; ls part_*; split -b 8 -d a.txt n; ls n0*; cat n0* | cmp - a.txt
#### od-forms
od -c a.txt; od -An -tx1 -N4 a.txt; od -tx1 -v -j2 a.txt; od -An -tu1 a.txt; head -c 64 /dev/zero | od -Ax -tx1; od -b a.txt; od -Ad -c README.md
#### xxd-forms
xxd README.md; xxd -l 8 a.txt; xxd -p README.md; echo 00ff41 | xxd -r -p | od -An -tx1; xxd -s 4 -c 8 -g 1 a.txt
#### hexdump-form
hexdump -C README.md; head -c 64 /dev/zero | hexdump -C
#### checksums
md5sum a.txt; sha1sum a.txt b.txt; sha256sum < a.txt; sha512sum a.txt; sha256sum *.txt > sums; sha256sum -c sums; echo x >> a.txt; sha256sum -c --quiet sums; echo $?; sha256sum -c --status sums; echo $?; md5sum nope; echo $?
#### base64-forms
base64 app.log; base64 -w0 a.txt; echo; base64 -w 8 a.txt | base64 --decode; echo '!!' | base64 -d; echo $?
#### random-through-pipes
head -c 300000 /dev/urandom > r; cat r | cat | tee s | gzip | gunzip | base64 | base64 -d | cmp - r && cmp r s && echo same; rm r s
#### expr-forms
expr 7 \* 6; expr 7 / 2; expr 7 % 3; expr length abc; expr substr hello 2 3; expr abc : 'a\(.\)'; expr 1 - 1; echo $?; expr 2 \> 1
#### bc-forms
echo '2^100' | bc; echo 'scale=4; 1/3' | bc; echo '1.50*2.25' | bc; echo '7%3; 7/2; -1/3' | bc; echo '1/3' | bc -l; echo '3.5>2' | bc; echo 'scale=10; sqrt(2)' | bc; seq 10 | paste -sd+ | bc; echo 'x=5; x*2' | bc; bc <<< 'scale=1; (120+80)*100/395'
#### numfmt-forms
numfmt --to=iec 1536 1048576; numfmt --from=si 2K
#### date-forms
date -u -d @86400; date -u -d '2024-02-29 13:04:05' '+%Y-%m-%d %H:%M:%S %a %b %j %s %F %T %Z %z %e %y %u %A %B %p %I %%'; date -d 2024-01-31 +%s; date -u -d @0 -I; date -u -d @0 -Iseconds; date -u -d @0 -R; date -d 2024-03-05T06:07:08Z '+%-d/%-m %_H %N %3N'; date -d 2024-13-01; echo $?
#### date-relative
date -d '2024-01-31 +1 day' +%F; date -d '2024-01-31 1 month' +%F; date -d '2024-03-01 2 weeks ago' +%F; date -d '2024-03-01 -1 year +3 hours' '+%F %T'; [ "$(date -d yesterday +%F)" = "$(date -d '1 day ago' +%F)" ] && echo same; echo $(( ($(date -d tomorrow +%s) - $(date +%s) + 30) / 3600 )); date -d '2024-01-01 next week' +%F
#### date-of-file
touch -d '2020-05-06 07:08:09' a.txt; date -r a.txt '+%F %T'; date +%Y | wc -c
#### env-forms
env -i A=1 B=2 env; export Z=9; printenv Z; printenv NOPE; echo $?; env -u Z bash -c 'echo "[$Z]"'; env Q=1 sh -c 'echo $Q'
#### xargs-forms
printf 'a "b c" d\\ e\n' | xargs -n1; printf 'a b\nc d\n' | xargs -L1 echo x; printf 'a,b' | xargs -d, -n1; echo | xargs echo ran; seq 3 | xargs -I % echo %-%; seq 2 | xargs false; echo $?; seq 3 | xargs -P 1 -n 2; printf ' a \n' | xargs; seq 2 | xargs -t echo
#### xargs-many
seq 30000 | xargs echo | wc -w
#### timeout-forms
timeout 5 echo ok; timeout 5 false; echo $?; timeout 0.05s sleep 5; echo $?
#### grep-counts
grep -c a a.txt b.txt; grep -l date *.txt; grep -L date *.txt; grep -h apple a.txt b.txt; grep -H apple a.txt; grep -m1 a a.txt; grep -vc a a.txt; echo x | grep -H x; grep -b an a.txt
#### grep-context
grep -A1 ERROR app.log; grep -n -B1 -A1 'def ' src/app.py; grep -C1 banana a.txt b.txt; grep -1 WARN app.log; grep -m1 -A2 import src/app.py; grep --no-group-separator -A1 def src/app.py
#### grep-words
grep -w run src/app.py; grep -x apple a.txt; grep -ow '[a-z]*e' b.txt; grep -i CAFÉ README.md; grep -e apple -e date b.txt; grep -F '\W+' src/util.py; grep -- -1 a.txt; echo $?; grep '\<def\>' src/util.py; grep -io 'todo' src/app.py
#### grep-basic
grep 'a\{2,\}\|p\{2\}' a.txt; grep '\(an\)\1' a.txt; grep 'main()' src/app.py; grep '^\s*pass' src/app.py; grep '[[:digit:]]\+$' data.csv; grep 'a+b' a.txt; grep -c '' a.txt; grep -c '^$' README.md; echo 'a*b' | grep '*b'; echo 'a\b' | grep '[\]'; echo 'a$b^' | grep 'a$b^'
#### grep-extended
grep -E '^(ann|bob),' data.csv; grep -Eo '\b[A-Z]{4,5}\b' app.log; egrep 'a{2}|rr' a.txt; fgrep '.' README.md; echo abcd | grep -Eo 'ab|abcd'; echo 'f{x}' | grep -E 'f{x}'; echo 'a]b' | grep -Eo '[]a]+'; echo d1 | grep -Eo '\d'
#### grep-perl
grep -oP '(?<=def )\w+' src/util.py; grep -P '\d{3}$' data.csv; grep -oP '"name":"\K[^"]+' users.json; grep -oP '\w+(?=\()' src/app.py; grep -nP '[^\x00-\x7F]' README.md; grep -oP '".*?"' src/web/index.js
#### grep-recursive
grep -r TODO | sort; grep -rl TODO . --exclude-dir=node_modules | sort; grep -rc import src/ | sort; grep -r TODO --include='*.js' --include='*.md' .; grep -rh TODO --exclude='u*' src; grep -R TODO src/util.py; grep -rlZ old_name . | od -c; grep -rn --color=never FIXME src
#### grep-status
grep -q a a.txt nope; echo $?; grep a nope a.txt; echo $?; grep -s a nope; echo $?; grep a src; echo $?; grep '[' a.txt; echo $?; grep -E '(' a.txt; echo $?
#### grep-binary
printf 'a\0match\n' > bin; grep match bin; echo $?; grep -a match bin | od -c; grep -I match bin; echo $?; grep -c match bin; grep -l match bin; printf 'caf\xe9 x\nok x\n' > lat; grep x lat; grep -a x lat | od -c
#### grep-crlf
printf 'a\r\nb\r\nlast' > f; grep -c 'a$' f; grep a f | od -c; grep last f; grep -c $'\r' f
#### grep-links
ln -s ../a.txt src/l; grep -r apple src; echo $?; grep -R apple src
#### sed-substitute
sed 's/a/X/2' a.txt; sed 's/A/x/gI' a.txt; sed -n 's/an/[&]/gp' a.txt; sed -E 's/(.)(.)/\2\1/' a.txt; sed -r 's/^./\U&/' a.txt; sed 's/\(a\)\(p*\)/\2\n\1/' a.txt; sed 's/x*/-/g' a.txt; sed 's,a,\,,' a.txt; sed 's/e/\&\t/' a.txt
#### sed-addresses
sed -n '$p' a.txt; sed '2!d' a.txt; sed -n '1~2p' b.txt; sed -n '/apple/,+1p' b.txt; sed '2,$d' b.txt; sed -n '$=' b.txt; sed 2q b.txt; sed -n '\|an|p' a.txt; sed -n '/APPLE/Ip' a.txt; sed -n '1p;$p' a.txt b.txt; sed -s -n 1p a.txt b.txt
#### sed-commands
sed '2c new' a.txt; sed '$a end' a.txt; sed y/abc/xyz/ a.txt; sed -n '1!G;h;$p' a.txt; sed ':a;N;$!ba;s/\n/,/g' a.txt; sed '1r b.txt' a.txt; sed -n '/an/{s/a/A/;p}' a.txt; sed '$!N;P;D' a.txt; sed -n 'n;p' b.txt; sed G a.txt; sed -n '2w out' a.txt; sed -n l README.md
#### sed-insert-lines
sed -i '/def run/a\        print("x")' src/app.py; sed -i '1i\
first\
  second' src/app.py; sed -i '/^class/i # one\n# two' src/app.py; cat src/app.py
#### sed-in-place
chmod 755 a.txt; sed -i 's/a/A/' a.txt b.txt; sed --in-place -e 1d --expression='s/e/E/' b.txt; sed -i s/a/b/ nope; echo $?; echo 's/A/4/' > s.sed; sed -f s.sed a.txt
#### sed-in-place-link
ln -s a.txt l; sed -i s/apple/x/ l; ln b.txt h; sed -i s/apple/y/ h
#### sed-line-ends
printf 'a\r\nb' > f; sed 's/b/c/' f | od -c; sed 's/\r$//' f | od -c; sed -z 's/\n/,/g' a.txt; printf '\xef\xbb\xbfx\n' | sed '1s/^\xef\xbb\xbf//' | od -c
#### sed-latin1
printf 'caf\xe9 one\n' > f; sed -i s/one/two/ f
#### sed-unicode
sed -n 's/caf./X/p' README.md; echo 'é' | sed 's/./[&]/g'; echo 'é' | sed 's/.*/\U&/'
#### sed-long-join
seq 3000 | sed ':a;N;$!ba;s/\n/ /g' | wc
#### sed-longest
echo abcd | sed -E 's/ab|abcd/X/'
#### sed-errors
sed 's/a' a.txt; echo $?; sed k a.txt; echo $?; sed p nope; echo $?; sed 2q5 a.txt; echo $?
#### awk-fields
awk '{print $3, $NF, NF}' app.log; awk -F, -v OFS='\t' '{$2=toupper($2); print}' data.csv; awk -F'[ :]' '{print $2}' app.log; awk 'BEGIN{FS=","; OFS="-"} {$1=$1} 1' data.csv; awk '{NF=2} 1' app.log; printf 'a\tb c\n' | awk -F'\t' '{print $2}'
#### awk-groups
awk -F, 'NR>1{s[$2]+=$3; n[$2]++} END{for(k in s) printf "%-4s %6.1f\n", k, s[k]/n[k]}' data.csv | sort
#### awk-strings
awk '{n=split($5,p,"."); sub(/:.*/,"",$2); gsub(/-/,"/"); print n, substr($1,6), index($0,"ERR"), length($3), tolower($3)}' app.log; awk 'match($0,/[0-9]+\./){print RSTART, RLENGTH}' app.log; awk 'BEGIN{print sprintf("%03d|%5.2f|%c|%x|%s", 7, 2.345, 65, 255, "s"), length("café")}'
#### awk-numbers
awk 'BEGIN{print 1/3, 1e6, 1e10, 2^53, 0.1+0.2, int(-3.7), 7%3, 1000000*1000000, 100000.5*10.1, sqrt(2), "3x"+1, (10<9), ("10"<"9")}'; echo '10 9' | awk '{print ($1<$2)}'
#### awk-control
awk 'function sq(x){return x*x} {for(i=1;i<=2;i++){if(i==NR)continue; t+=sq(i)}} NR==3{exit 4} END{print t}' b.txt; echo $?; awk 'NR==2,NR==3' b.txt; awk 'FNR==1{print FILENAME}' a.txt b.txt; awk 'length>5' a.txt; awk 'END{print NR, $0}' a.txt
#### awk-files
awk -F, 'NR>1{print $1 > ($2 ".out")}' data.csv; cat eng.out; awk 'BEGIN{while((getline l < "a.txt")>0) n++; print n}'; echo '{print NR": "$0}' > p.awk; awk -f p.awk a.txt; awk '{print}' nope; echo $?; X=1 awk 'BEGIN{print ENVIRON["X"]}'; awk '{print v, $0}' v=1 a.txt
#### awk-records
awk -v RS= '{print NR": "$1}' README.md; awk -v ORS=, 1 a.txt; echo; printf 'a;b' | awk -v RS=';' 1; awk '{printf "%s%s", sep, $0; sep="|"} END{print ""}' a.txt
#### awk-pipes
awk '{print | "sort -r"}' a.txt; awk 'BEGIN{"echo hi" | getline x; print x; system("echo sys")}'
#### awk-crlf
printf 'a b\r\n' | awk '{print $2}' | od -c
#### awk-latin1
printf 'caf\xe9 one\n' | awk '{print $1}' | od -An -tx1
#### awk-many-lines
seq 150000 | awk '{s+=$1; a[$1]=1} END{print s, length(a)}'
#### awk-errors
awk '{print $1' a.txt; echo $?; awk 'BEGIN{print 1/0}'; echo $?
#### jq-paths
jq . package.json; jq -r .name,.version package.json; jq '.dependencies|keys' package.json; jq -S .dependencies package.json; jq -c '.[1:], .[-1].name, length' users.json; jq '.a.b // "none"' package.json; jq --tab .scripts package.json; jq --indent 4 .scripts package.json; jq -j '.[].name' users.json
#### jq-groups
jq -c 'group_by(.team)|map({team:.[0].team,n:length,ids:map(.id)})' users.json; jq -c 'sort_by(.name)|reverse|map(.name)|join(",")' users.json; jq '[.[].id]|add/length' users.json; jq -c 'map(.team)|unique' users.json; jq -c 'max_by(.id), (map(.on)|any,all)' users.json; jq 'reduce .[] as $u (0; .+$u.id)' users.json
#### jq-building
jq -n --arg a x --argjson b '[1,2]' '{a:$a,b:$b,c:{},d:[]}'; jq -c '.scripts+={lint:"x"} | .scripts|=with_entries(.key|=ascii_upcase)' package.json; jq -s -c '.[0]*.[1]|keys_unsorted' package.json <(echo '{"z":1}'); jq -c '.new.deep=1|.new' package.json; jq -nc --slurpfile u users.json --rawfile t a.txt '[$u[0][0].id,$t]'
#### jq-strings
jq -r '.[]|"\(.id): \(.name|ascii_upcase) \(if .on then "on" else "off" end)"' users.json; jq -r '.version|split(".")|map(tonumber)|.[2]+=1|map(tostring)|join(".")' package.json; jq -c '[.[].name|select(test("^[ab]"))|sub("n+";"N")]' users.json; jq -r '.name|@base64,@uri,@sh,@json' package.json; echo '"é\u0001"' | jq ., ; echo '"é"' | jq -a .
#### jq-numbers
echo '[1.5,100,1e3,0.1,3.0,-0]' | jq -c 'map(.+0)'; jq -n '10/3, 10/2, (7%3), (2.7|floor), (1e17+0)'
#### jq-status
echo '{bad' | jq .; echo $?; jq '.name.x' package.json; echo $?; jq '.[' package.json; echo $?; jq . nope; echo $?; jq empty package.json; echo $?; jq -e 'has("name")' package.json; printf '' | jq .; echo $?; printf '1 2' | jq -n '[inputs]' -c
#### diff-normal
diff a.txt b.txt; echo $?; diff a.txt a.txt; echo $?; diff a.txt nope; echo $?; diff -q a.txt b.txt; diff -s a.txt a.txt; sort -r a.txt | diff - a.txt
#### diff-unified
cp src/app.py n.py; sed -i -e 's/hello/bye/' -e '1d' -e '$a tail' n.py; diff -u --label old --label new src/app.py n.py; diff -U0 src/app.py n.py | tail -n +3; printf 'x' > p; printf 'x\n' > q; diff -u p q | tail -n +3; diff -u /dev/null q | tail -n +3
#### diff-ignoring
printf 'A  b\n' > p; printf 'a b \n' > q; diff -i -b p q; echo $?; diff -w p q; diff -iw p q; echo $?; printf 'a\r\n' > r; echo a | diff --strip-trailing-cr r -; echo $?
#### diff-trees
cp -r src t; echo new > t/web/n.js; rm t/util.py; echo x >> t/app.py; diff -r src t; diff -rN src t; diff src t; diff -r -x '*.py' src t; diff -ruN src t | grep -v '^[-+][-+][-+]'; printf '\0a' > p; printf '\0b' > q; diff p q
#### cmp-forms
cmp a.txt b.txt; echo $?; cmp -s a.txt b.txt; echo $?; head -1 a.txt | cmp - a.txt; echo $?; cmp a.txt nope; echo $?
#### patch-tree
cp -r src a; cp -r src b; sed -i s/hello/bye/ b/app.py; echo new > b/n.txt; diff -ruN a b > p; cd src; patch -p1 < ../p; cat n.txt; patch -R -p1 -i ../p; rm ../p
#### patch-heredoc
patch -p1 <<'EOF'
--- a/src/util.py
+++ b/src/util.py
@@ -2,4 +2,4 @@
 def slug(s):
-    return re.sub(r"\W+", "-", s)
+    return re.sub(r"\W+", "_", s)
 
 def old_name(x):
EOF
#### patch-options
diff -u a.txt b.txt > p; patch --dry-run a.txt p; patch -s a.txt p; patch -R -i p a.txt; rm p
#### patch-rejected
printf -- '--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n-nothing\n+x\n here\n' | patch; echo $?
#### rarer-text-options
sha224sum a.txt; sha384sum a.txt; gawk 'NR==2' a.txt; which grep >/dev/null; echo $?; bc -q <<< '1+1'; grep --line-buffered an a.txt; gzip -1 < a.txt | zcat | gzip -6 | zcat; hexdump -Cv -s 2 -n 5 a.txt; seq 2 | xargs -i echo n{}
#### expr-chains
expr 50 \* 100 / 200; expr 1 + 2 + 3; expr \( 1 + 2 \) \* 3; expr v1.2 : 'v\([0-9]*\)'; expr -7 / 2; expr '' \| b; expr index abc cb; expr a + 1; echo $?; numfmt --to=iec 10239 1048575
#### awk-missing-field
printf 'a 1\n\nb 0\n' | awk '$2==0 {print "zero", $1} $2 != 0 {n++} END {print n, "$2==0"}'
#### jq-as-debians
jq -r '.[]|.nope|ltrimstr("a")' users.json; echo '{"a":2.50,"b":1.0}' | jq -r '"\(.a) \(.b)"'; echo | jq -e .; echo $?
#### awk-missing-fields
echo 3 | awk -F, '{for(i=2;i<=3;i++) if($i==0) print NR}'; echo 3 | awk '{x=$2; if (x==0 || 0==$(NF+1)) print "zero"; if ($1>2) { $3=$1; sub(/3/, "4", $1); $2++; print $1, $2 $3 }}'
#### awk-computed-patterns
printf 'a(b\nab\n' | awk -v p='^a[(]' '$0 ~ p { print split($0, x, "("), match($0, "b" "$"), gsub(p, "") } $1 !~ "^" "ab" { print $1 > 0 }'; cat 0
