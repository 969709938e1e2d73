#### ls-forms
ls; ls -a src; ls -A; ls -1 src src/web a.txt; ls -d src/*/ src; ls -R src; ls -r src; ls -F src; ls -p; ls nope a.txt; echo $?; ls -S *.txt
#### ls-by-time
touch -d 2020-01-01 a.txt; touch -d 2022-01-01 b.txt; touch -d 2021-01-01 data.csv; ls -t a.txt b.txt data.csv; ls -tr a.txt b.txt data.csv
#### ls-long
touch -d '2020-01-02 03:04' a.txt; ln -s a.txt l; head -c 5000 /dev/zero > z; ls -l a.txt | cut -d' ' -f1,2,5-; ls -l l | awk '{print $1, $9, $10, $11}'; ls -lh z | awk '{print $5}'; ls -la src | awk 'NR>1{print $1, $NF}' | tail -n +3
#### ls-links
ln -s src d; ln -s nope dangling; ls d; ls -d d; ls dangling; ls -F d dangling
#### mkdir-forms
mkdir d; mkdir d; echo $?; mkdir x/y; echo $?; mkdir -p x/y/z d; mkdir -m 700 p; mkdir -pv v/w; mkdir -p a.txt/b; echo $?; mkdir -p q/../r/
#### rmdir-forms
mkdir -p x/y/z e; rmdir e; rmdir src; echo $?; rmdir -p x/y/z; rmdir a.txt; echo $?
#### rm-forms
rm a.txt nope; echo $?; rm -f nope; echo $?; rm src; echo $?; rm -rv node_modules; mkdir e; rm -d e; rm -rf src/web/ -- b.txt; rm -r .; echo $?; rm; echo $?; rm -f; echo $?
#### rm-link
ln -s src d; rm -r d; ls src; ln -s nope n; rm n; unlink a.txt
#### cp-forms
cp a.txt c; cp a.txt b.txt src; cp src d; echo $?; cp -r src d; cp -r src d; cp -r src/. e; cp -n a.txt b.txt; cp -v a.txt v; cp a.txt a.txt; echo $?; cp nope x; echo $?; cp a.txt b.txt c; echo $?; cp -t d data.csv; cp -rT src d; cp a.txt nodir/; echo $?; cp -f a.txt c
#### cp-modes
chmod 755 a.txt; cp a.txt n; cp a.txt b.txt; chmod 666 data.csv; cp data.csv m; cp -p data.csv p; touch -d 2020-01-01 app.log; cp -p app.log t; stat -c %Y t; cp -u app.log README.md
#### cp-links
ln -s ../a.txt src/l; cp -r src r; cp -a src a; cp -rL src f; cp src/l plain; cp -P src/l kept; ln -s b.txt w; cp a.txt w; cp --parents src/web/index.js r
#### mv-forms
mv a.txt c; mv c b.txt src; mv src lib; mv nope x; echo $?; mv -n data.csv app.log; mv -v README.md R; mv lib lib/web; echo $?; mv -t lib users.json; mv -f R app.log; mv data.csv nodir/; echo $?; mkdir e; mv -T lib/web e; mv .env .env; echo $?
#### ln-forms
ln a.txt h; echo more >> h; cat a.txt; stat -c %h h; ln -s b.txt h; echo $?; ln -sf b.txt h; ln -s src d; ln -sfn node_modules d; readlink d; ln -s ../a.txt src; ln -sr b.txt src/web/r; readlink src/web/r; ln -sv a.txt v; ln src x; echo $?; ln -sT a.txt src; echo $?
#### write-through-link
echo old > t; ln -s t l; echo new > l; cat t; ln -s made d; echo x > d; mkdir -p n/.bin; ln -s ../x n/.bin/x
#### link-loop
ln -s a b; ln -s b a; cat a; echo $?; [ -e a ]; echo $?; echo x > a; echo $?
#### touch-in-order
touch new a.txt last; [ new -nt a.txt ] || [ a.txt -nt last ] || echo in order
#### touch-what-cannot-be
ln -s l l; for f in a.txt/x a.txt/ l no/x; do touch -c $f; echo $?; touch $f; echo $?; done
#### touch-standard-output
touch -; ls
#### touch-two-times
touch -t 202001020304 -r a.txt n
#### touch-leap-second
touch -t 202001020304.60 n; stat -c %Y n
#### touch-forms
touch n; touch -c nope; touch -t 202001020304.05 n; stat -c '%Y %s' n; touch -r n a.txt; stat -c %y a.txt; touch -m -d @5 b.txt; stat -c %Y b.txt; touch b.txt; [ b.txt -nt n ] && echo newer; touch nodir/x; echo $?; cat b.txt
#### chmod-forms
chmod 600 a.txt; chmod u+x,go-r b.txt; chmod a=r data.csv; chmod -R g+wX src; chmod +x app.log; chmod -x app.log; chmod g=u README.md; chmod +w data.csv; chmod 999 a.txt; echo $?; chmod 644 nope; echo $?
#### stat-forms
ln -s a.txt l; stat -c '%n %s %a %A %F' a.txt l; stat -L -c %s l; stat --format=%F src; stat --printf='%s\t%N\n' l; : > e; stat -c %F e; stat -c %s nope; echo $?; stat -c '%5s|%-8n|' a.txt
#### paths
basename /a/b.txt .txt; basename a/b/; basename -s .py src/*.py; basename -a a/b c/d; basename /; dirname a/b/c a /a / a/b/
#### realpath-forms
ln -s src/web w; realpath --relative-to=. w w/.. src/./app.py new; realpath -e nope; echo $?; realpath -m --relative-to=src x/y/../z; realpath x/y; echo $?; basename "$(readlink -f w)"; readlink a.txt; echo $?; basename "$(realpath -s w)"; readlink -e nope; echo $?; readlink -n w
#### truncate-forms
truncate -s 3 a.txt; truncate -s 1K z; truncate -s +2 b.txt; truncate -s 0 app.log; wc -c a.txt z b.txt
#### mktemp-here
t=$(mktemp tmp.XXXXXX); echo ${#t}; stat -c %a "$t"; d=$(mktemp -d -p .); stat -c %a "$d"; rm -r "$t" "$d"
#### du-forms
du -b a.txt b.txt; du -cb *.csv | tail -1
#### find-tests
find . -iname 'readme*'; find src -type f -size -2 | sort; find . -size +150c -type f | sort; : > e; mkdir d; find . -empty | sort; find . -mindepth 2 -maxdepth 2 | sort; find src/ -path '*/web/*'; find . -regex '.*/[ab]\.txt' | sort; chmod 755 e; find . -type f -perm -u+x; find . -type f -executable; find . -perm 755 -type f; find -name '.*' -type f
#### find-logic
find . \( -name '*.py' -o -name '*.js' \) ! -path './node_modules/*' | sort; find . -name node_modules -prune -o -name '*.js' -print; find . -name '*.md' -o -name '*.csv' -print; find src -name web -prune; find . -name a.txt -print -quit; find src -depth -type d
#### find-times
touch -d '10 days ago' a.txt; find . -mtime +5; find . -name '*.txt' -mmin -60 | sort; find . -name '*.txt' -newer a.txt | sort; find . -type f ! -newermt '5 days ago'
#### find-actions
find src -name '*.py' -exec wc -l {} + | sort; find . -name '*.txt' -exec grep -q date {} \; -print; find src -type f -printf '%p %f %h %s %y %m %d %P\n' | sort; find src -name '*.js' -exec sh -c 'mv "$1" "${1%.js}.ts"' _ {} \;; find node_modules -delete; find nope; echo $?; find src -name app.py -exec cp {} {}.bak \;
#### find-links
ln -s src d; ln -s nope x; find . -type l | sort; find d; find -L d -name '*.js'; find d/ -maxdepth 1 | sort; find . -xtype l
#### tar-roundtrip
ln -s app.py src/l; chmod 755 src/util.py; tar czf s.tgz src; mkdir o; tar -xzf s.tgz -C o; tar -tzf s.tgz | sort; diff -r src o/src && echo same; rm s.tgz
#### tar-pipe
head -c 70000 /dev/urandom > src/r; mkdir o; tar cf - src | tar xf - -C o; cmp src/r o/src/r && echo same; rm src/r o/src/r
#### tar-options
tar --exclude='*.js' -cf s.tar src a.txt; tar tf s.tar | sort; mkdir o; tar xf s.tar --strip-components=1 -C o; tar xOf s.tar a.txt; tar xvf s.tar -C o src/app.py; tar tf nope; echo $?; tar cf t.tar nope; echo $?; rm s.tar t.tar
#### gzip-forms
gzip -k a.txt; gzip a.txt; echo $?; gzip -t a.txt.gz; gzip -dc a.txt.gz; gunzip -f a.txt.gz; gzip -9 b.txt; gzip -d b.txt.gz; zcat app.log; echo $?; head -c 1000000 /dev/zero | gzip -n | zcat | wc -c; (gzip -c a.txt; gzip -c b.txt) | zcat
#### odd-names
touch -- -dash 'a b' 'q"uote' $'new\nline' '*star' 'é日本' 'back\slash'; for f in *; do [ -s "$f" ] || echo "[$f]"; done; rm -- -dash; cat ./'a b'; mv '*star' s; ls | wc -l; md5sum back*
#### trailing-slash
cat a.txt/; echo $?; [ -e a.txt/ ]; echo $?; ls src/ | head -1; touch new/; echo $?
#### large-file
seq 400000 > big; wc big; tail -1 big; grep -c 7 big; sed -n 399999p big; sort -rn big | head -1; awk 'END{print NR}' big; md5sum < big
#### many-files
mkdir m; for i in $(seq 300); do echo $i > m/f$i; done; cat m/* | wc -l; grep -l 7 m/* | wc -l; find m -type f | wc -l; rm m/f1*
#### append-loop
for i in $(seq 500); do echo "line $i" >> log; done; tail -1 log
#### rename-symbol
grep -rlw old_name --include='*.py' . | while read -r f; do sed -i 's/\bold_name\b/new_name/g' "$f"; echo "changed $f"; done
#### scaffold
set -euo pipefail
mkdir -p app/{api,lib}
for d in app/*/; do
  printf '"""%s"""\n' "$(basename "$d")" > "${d}__init__.py"
done
cat > app/config.json <<EOF
{"name": "$(jq -r .name package.json)", "port": $(grep ^PORT .env | cut -d= -f2)}
EOF
find app -type f | sort | xargs tail -n +1
#### report
{ echo '| level | count |'; awk '{print $3}' app.log | sort | uniq -c | sort -k1,1nr -k2 | while read -r n l; do printf '| %s | %d |\n' "$l" "$n"; done; } | tee report.md
#### bump-version
v=$(jq -r .version package.json); IFS=. read -r a b c <<< "$v"; sed -i "s/\"$v\"/\"$a.$((b+1)).0\"/" package.json; grep -o '"version":"[^"]*"' package.json
#### word-frequency
tr -cs A-Za-z '\n' < src/app.py | tr A-Z a-z | sort | uniq -c | sort -rn | head -5
#### by-extension
find . -type f -name '*.*' | sed 's/.*\.//' | sort | uniq -c | sort -k1,1nr -k2
#### ensure-line
grep -qxF 'DEBUG=1' .env || echo 'DEBUG=1' >> .env; grep -qxF 'DEBUG=1' .env || echo 'DEBUG=1' >> .env; export $(grep -v '^#' .env | xargs); echo $KEY $DEBUG
#### binary-through-redirections
for i in $(seq 400); do echo $i | sha512sum | cut -c1-128; done | xxd -r -p > r; cat r r r > s; { cat s; } > t; cat < s | cat >> u; md5sum r s t u
#### latin1-through-redirections
yes $'caf\xe9 \xf4\x8f\xbe\x80 é' | head -n 3000 > l; cat l > m; awk '{print $2, $1}' l > n; md5sum l m n
#### names-not-utf8
touch $'caf\xe9'; echo x > $'\xff.txt'; for f in caf* *.txt; do cp "$f" "$f.bak"; done; ls | wc -l
#### empty-path-tests
u=; [ -d "$u" ]; echo $?; [[ -e $u ]]; echo $?; [[ ! -d "$u" && -d src ]]; echo $?; test -x ""; echo $?
#### block-opens-first
{ ls; } > listing; f() { ls; }; f > other; { echo no > made; } > nodir/x; echo $?
#### escaped-replacements
s='a"b\c'; echo "${s//\"/\\\"}" "${s//\\/\\\\}" "${s//\\//}" "${s%%\\*}"
#### delete-keeps-order
echo '{"a":1,"b":2,"c":3,"d":4}' | jq -c 'del(.a)'; printf '\xef\xbb\xbf{"a":1}' | jq .a
#### script-file
printf '%s\n' '#!/usr/bin/env bash' 'echo {1..10001} | wc -w; cat; cd src; exit 3' > s; chmod +x s; echo in | ./s; echo $?; ls -d src; echo 'echo {1..10002} | wc -w' > t; source t; c=$(cat t); eval "$c"
#### tar-packings
tar -cJf x src; tar -cjf b src; mkdir 1 2; tar xf x -C 1; tar -xjf b --directory=2; diff -r 1 2 && rm x b
#### shuf-forms
shuf a.txt | sort; shuf -n 2 -i 1-9 | wc -l; shuf -e a a
#### du-of-files
head -c 5000 /dev/zero > z; du -sh z; du -ak z a.txt; du -d 0 -c z a.txt
#### rarer-file-options
ln -s -t src ../a.txt; ls --color=never src; basename "$(readlink -m x/y/../z)"; split -l 2 -a 1 --additional-suffix=.part b.txt; ls *.part; TMPDIR=. mktemp -u -t --suffix=.c xXXXX | wc -c
#### append-nothing-to-a-directory
true >> src; echo $?; : | tee -a src; echo $?
