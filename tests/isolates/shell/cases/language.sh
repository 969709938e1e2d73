#### quoting
a='x  y'; echo $a "$a" '$a' "\$a" \$a "a\\b" 'it'\''s' "say \"hi\"" $'t\tn\x41\u00e9'
#### echo-flags
echo -n a; echo -e 'b\tc\nd'; echo -E 'e\n'; echo -ne 'f\n'; echo -- -n; echo -x; echo -e 'a\cb'; echo
#### echo-nul
echo -ne 'a\x00b\0c' | od -An -tx1
#### printf-formats
printf '%5s|%-5s|%.2s|%d|%05d|%x|%X|%o|%e|%.3f|%g|%c|%%\n' a b cdef 42 42 255 255 8 1234.5 3.14159 0.0001 xyz
#### printf-reuse
printf '%s=%s\n' a 1 b 2 c; printf '%d\n' "'A" 0x1f 010; printf '%b\n' 'a\tb'; printf '%*d|%-*s|\n' 4 7 3 a
#### printf-q
printf '%q\n' 'a b' "it's" '$x' '' 'a*b'
#### printf-v
printf -v x '%03d-%s' 7 a; echo "$x"; printf -- '--%s\n' flag
#### printf-bad-number
printf '%d\n' abc; echo "rc=$?"
#### printf-wide-text
printf '%-6s|%6s|%.2s|\n' é é ab
#### printf-nul-separated
printf '%s\0' a 'b c' | xargs -0 -n1 echo; printf 'x\x00y\n' | wc -c
#### defaults
e=; echo "${u:-a} ${e:-b} ${e-c} ${u-d} ${e:+x} ${e+y} ${u:=z} $u"
#### required-parameter
(: "${nope:?is unset}"; echo no) 2>/dev/null; echo $?
#### substrings
s=abcdefgh; echo "${s:2} ${s:2:3} ${s: -3} ${s: -3:2} ${s:1:-2} ${s:20}|${#s}"
#### patterns
s=a.b.c.tar.gz; echo "${s#*.} ${s##*.} ${s%.*} ${s%%.*} ${s/./-} ${s//./-} ${s/#a/X} ${s/%gz/Y} ${s//[ab]/_} ${s//.}"
#### case-change
s='hello World'; echo "${s^} ${s^^} ${s,} ${s,,}"
#### unicode-parameter
s='café日本'; echo "${#s} ${s:3:2} ${s^^} ${s%本}"
#### trim-space
s='  pad  '; s="${s#"${s%%[![:space:]]*}"}"; s="${s%"${s##*[![:space:]]}"}"; echo "[$s]"
#### indirect
a=b; b=value; echo "${!a}"; pre_x=1; pre_y=2; echo "${!pre_@}"
#### quoted-pattern
s='a*b*c'; p='*'; echo "${s#*"$p"} ${s//"$p"/-} ${s#$p}"
#### arithmetic
echo $((1+2*3)) $((7/2)) $((-7/2)) $((7%3)) $((2**10)) $((1<<4)) $((5&3)) $((5|3)) $((5^3)) $((~5)) $((!0)) $((1?2:3)) $((0x1f)) $((010)) $((2#101)) $((10#09))
#### arithmetic-assign
i=5; ((i++)); ((i+=2)); echo $i $((i--)) $((--i)) $i; let 'j=i*2'; echo $j; ((0)); echo $?; ((i>1 && j>1)); echo $?
#### arithmetic-overflow
echo $((9223372036854775807+1)) $((2**62)) $((1000000*1000000))
#### arithmetic-zero
(echo $((1/0)); echo after) 2>/dev/null; echo $?
#### arithmetic-names
a=3; b=a; c='a+1'; echo $((b)) $((c*2)) $(($c*2)) $((unset_name+1))
#### arithmetic-octal-error
(echo $((09+1))) 2>/dev/null; echo $?
#### c-for
for ((i=0, j=6; i<j; i+=2, j--)); do echo $i $j; done
#### while-until
i=0; while [ $i -lt 3 ]; do i=$((i+1)); echo w$i; done; until ((i==0)); do echo u$((i--)); done
#### break-continue
for a in 1 2 3; do for b in x y z; do [ $b = y ] && continue 2; [ $a = 3 ] && break 2; echo $a$b; done; done
#### case-forms
for x in a b.txt Z 7 '' 'p q'; do case $x in a|b) echo ab;; *.txt) echo txt;; [A-Z]) echo up;; [0-9]*) echo num;; '') echo empty;; "p q") echo sp;; esac; done
#### case-fallthrough
case a in a) echo 1;& b) echo 2;; c) echo 3;; esac; case ab in a*) echo x;;& *b) echo y;; esac
#### if-elif
for n in 1 2 3; do if [ $n = 1 ]; then echo one; elif [[ $n -eq 2 ]]; then echo two; else echo many; fi; done
#### functions
f() { local x=$1; shift; echo "$x:$#:$*"; return 3; }; x=outer; f a b c; echo $? $x; function g { echo "${FUNCNAME[0]}"; }; g
#### recursion
fact() { if (($1<2)); then echo 1; else echo $(($1*$(fact $(($1-1))))); fi; }; fact 6
#### dynamic-scope
inner() { v=changed; echo $v; }; outer() { local v=l; inner; echo $v; }; v=g; outer; echo $v
#### positional
set -- 'a b' c d; for x in "$@"; do echo "[$x]"; done; echo "$*" $# "${@:2}" "${@: -1}"; IFS=,; echo "$*"; shift 2; echo "$1"
#### word-splitting
s=' a  b '; for w in $s; do echo "[$w]"; done; IFS=:; s='a::b:'; for w in $s; do echo "<$w>"; done
#### empty-words
e=; set -- $e "$e" a$e; echo $#; a=(); set -- "${a[@]}"; echo $#
#### arrays-sparse
a=(a b c d); unset 'a[1]'; a[7]=h; echo "${a[@]} ${!a[@]} ${#a[@]} ${#a[0]}"; a+=(i); echo "${!a[@]}"
#### arrays-transform
a=(x.c y.c z.h); echo "${a[@]%.c}" "${a[@]/#/-I}" "${a[*]^^}"; b=("${a[@]}" w); echo ${#b[@]}; IFS=,; echo "${b[*]}"
#### array-from-command
a=($(cat a.txt)); echo "${a[1]} ${#a[@]}"; f=(src/*.py); echo "${f[@]}"
#### associative
declare -A m=([one]=1 [two]=2); m[three]=3; ((m[one]+=10)); for k in "${!m[@]}"; do echo "$k=${m[$k]}"; done | sort; [[ -v m[two] ]] && echo has; echo ${#m[@]}
#### associative-count
declare -A c; while IFS=, read -r n d p; do c[$d]=$((${c[$d]:-0}+1)); done < <(tail -n +2 data.csv); for k in eng hr ops; do echo $k ${c[$k]}; done
#### declare-kinds
declare -i n=2+3; n+=4; declare -u u=abc; declare -l l=ABC; declare -r r=1; declare -a a=(1 2); echo $n $u $l $r; declare -p a n
#### nameref
f() { local -n out=$1; out=set; }; f v; echo $v
#### readonly
readonly r=1; (r=2; echo no) 2>/dev/null; echo $? $r
#### export-scope
a=1; export b=2; c=3 bash -c 'echo "[$a][$b][$c]"'; echo "[$c]"; unset b; bash -c 'echo "[$b]"'
#### append-string
s=a; s+=b; s+=" c"; echo "$s"
#### braces
echo {a,b}{1,2} {1..5} {5..1..2} {a..e} {01..10..3} x{,y} {a} '{a,b}' pre{a,b{c,d}}post {-2..2}
#### braces-large
echo {1..20000} | wc -w; for i in {1..12000}; do :; done; echo $i
#### globs
echo *.txt; echo src/*; echo ?.txt [ab].txt [!a].txt; echo */; echo *.none; echo .e*; echo src/*/*.js; echo "*.txt"
#### glob-options
shopt -s dotglob; echo *env*; shopt -u dotglob; shopt -s nocaseglob; echo readme*; set -f; echo *.txt
#### extglob
shopt -s extglob
echo !(*.txt|*.json|src|node_modules); s=aab; echo "${s##+(a)}"
#### glob-in-variable
p='*.txt'; echo $p; echo "$p"; d='src'; echo "$d"/*.py
#### glob-order
mkdir o; touch o/b o/B o/a o/_x o/10 o/9 o/é; echo o/*; ls o
#### command-substitution
x=$(printf 'a\n\n\n'); echo "[$x]"; echo "$(echo "$(echo "in  ner")")"; echo `echo tick`; y=$(false); echo $?; echo "$(<a.txt)"
#### substitution-isolation
x=1; y=$(x=2; cd src; echo $x); echo $x $y; ls -d src
#### subshell-group
x=1; (x=2; exit 4); echo $? $x; { x=3; echo g; } > out; cat out; echo $x
#### pipeline-isolation
n=0; cat a.txt | while read -r l; do n=$((n+1)); done; echo $n; echo v | read z; echo "[$z]"
#### pipeline-status
false | true; echo $? "${PIPESTATUS[@]}"; true | false | true; echo "${PIPESTATUS[@]}"; set -o pipefail; false | true; echo $?; ! true; echo $?
#### errexit
set -e; false || echo kept; if false; then :; fi; ! true; false && echo no; echo before; false; echo after
#### errexit-function
set -e; f() { false; echo inside; }; f || echo handled; f; echo after
#### errexit-substitution
set -e; x=$(false; echo a); echo "$x"; y=$(exit 5); echo after
#### errexit-pipefail
set -euo pipefail; grep nothing a.txt | wc -l; echo after
#### errexit-arithmetic
set -e; i=0; ((i++)); echo after
#### errexit-subshell
set -e; (false; echo in); echo after
#### traps
trap 'echo exit $?' EXIT; trap 'echo err' ERR; false; echo on; exit 2
#### exit-codes
(exit 256); echo $?; (exit 300); echo $?; bash -c 'exit 7'; echo $?; ./a.txt 2>/dev/null; echo $?; ./nope 2>/dev/null; echo $?
#### tests-files
: > e; for t in -e -f -d -s -r -w -x -L; do for p in a.txt src e nope; do [ $t $p ] && printf 1 || printf 0; done; echo " $t"; done
#### tests-strings
[ -z '' ] && [ -n a ] && [ a = a ] && [ a != b ] && [ ! a = b ] && [ 1 -lt 2 -a 2 -ge 2 ] && [ 1 -gt 2 -o a ] && test a && echo ok; [ a -eq 1 ] 2>/dev/null; echo $?; [ ]; echo $?
#### tests-double
s='a b'; [[ $s == a* && $s != "a*" ]] && echo glob; [[ a < b ]] && echo lt; [[ -z $u || $u = x ]] && echo or; [[ ! ( 1 -eq 2 ) ]] && echo not; [[ 1+1 -eq 2 ]] && echo arith
#### tests-regex
re='^([a-z]+)-([0-9]{2,})$'; [[ abc-123 =~ $re ]] && echo "${BASH_REMATCH[@]}"; [[ a.c =~ "a.c" ]] && echo lit; [[ abc =~ "a.c" ]] || echo no; [[ 'a b' =~ ^a[[:space:]]b$ ]] && echo cls
#### tests-newer
touch -d 2020-01-01 a.txt; touch -d 2021-01-01 b.txt; [ b.txt -nt a.txt ] && echo nt; [ a.txt -ot b.txt ] && echo ot
#### redirections
echo a > f; echo b >> f; cat < f; { echo o; echo e >&2; } > g 2>&1; cat g; { echo o; echo e >&2; } 2>&1 >/dev/null; { echo o; echo e >&2; } &> h; echo more &>> h; cat h; > empty
#### redirect-order
{ echo 1; echo 2 >&2; echo 3; echo 4 >&2; } > f 2>&1; cat f; { echo 1; echo 2 >&2; echo 3; } 2>&1 | cat
#### redirect-failure
echo a > nodir/f; echo $?; cat < nope; echo $?; echo a > src; echo $?
#### redirect-truncates-first
cat a.txt > a.txt; wc -c < a.txt; sort b.txt > b.txt; wc -c < b.txt
#### redirect-visible-in-loop
for i in 1 2 3; do echo $i; wc -l < f; done > f; cat f
#### descriptors
exec 3> f; echo a >&3; echo b >&3; exec 3>&-; cat f; exec 4< a.txt; read -r x <&4; read -r -u 4 y; echo $x $y
#### exec-redirect
exec > log 2>&1; echo out; echo err >&2
#### exec-both
exec &> log; echo out; echo err >&2
#### dev-files
echo o > /dev/stdout; echo e > /dev/stderr; echo i | cat /dev/stdin; cat /dev/null; head -c 4 /dev/zero | od -An -tx1; head -c 16 /dev/urandom | wc -c
#### noclobber
set -C; echo x > a.txt; echo $?; echo y >| a.txt; cat a.txt
#### pipe-stderr
{ echo o; echo e >&2; } |& sort
#### heredocs
n=World; cat <<EOF
Hi $n $((1+1)) $(echo sub) \$n \\ "q" 'q' \a
EOF
cat <<-END
	tabbed
	END
cat <<"A"; cat <<B
$n
A
$n
B
#### heredoc-pipe
cat <<EOF | sort | tee out
b
a
EOF
#### heredoc-in-substitution
x=$(cat <<'EOF'
a ) b "c
EOF
); echo "$x"
#### heredoc-loop
while read -r a b; do echo "$b $a"; done <<EOF
1 one
2 two three
EOF
#### heredoc-last-line
cat <<EOF > f
no newline after
EOF
#### heredoc-continuation
cat <<EOF
a \
b
EOF
cat <<'EOF'
a \
b
EOF
#### read-forms
printf 'a\\b  c\n  d  \nlast' > f; while read l; do echo "[$l]"; done < f; while IFS= read -r l || [ -n "$l" ]; do echo "<$l>"; done < f
#### read-options
read -ra w <<< 'a b  c'; echo ${#w[@]}; read -rn2 x <<< abcdef; echo $x; read -rd, y <<< 'p,q'; echo $y; read <<< ' r '; echo "[$REPLY]"; read z < /dev/null; echo $?
#### read-nul
find . -name '*.txt' -print0 | sort -z | while IFS= read -r -d '' f; do echo "[$f]"; done
#### read-crlf
printf 'a\r\nb\r\n' > f; while read -r l; do printf '%s' "$l" | wc -c; done < f
#### read-then-rest
{ read -r h; echo "H:$h"; sort; } < data.csv; cat data.csv | { read -r h; wc -l; }
#### loop-eats-stdin
while read -r l; do echo "got $l"; cat > /dev/null; done < a.txt
#### stdin-twice
{ cat; cat; } < a.txt
#### mapfile-forms
readarray -t a < <(grep -v b a.txt); echo "${a[*]}"; mapfile b < a.txt; printf '[%s]' "${b[0]}"
#### getopts
set -- -a -b val rest; while getopts ab:c o; do echo "$o ${OPTARG-}"; done; shift $((OPTIND-1)); echo "$@"
#### eval
v=name; eval "$v=5"; echo $name; eval 'echo a; echo b'
#### source-arguments
echo 'echo "$# $1"; sourced=yes; return 4' > s.sh; . ./s.sh x; echo $? $sourced
#### bash-c-arguments
bash -c 'echo $0 $1 $#' name one two; sh -c 'echo "$@"' _ a b; echo 'echo piped' | bash
#### bash-syntax-check
echo 'if true; then' > bad.sh; bash -n bad.sh 2>/dev/null; echo $?; echo 'echo hi' > ok.sh; bash -n ok.sh; echo $?
#### syntax-error-later
echo first > f
if then
#### comments-continuations
echo a#b # gone
echo one \
  two &&
  echo three |
  cat
#### cd-forms
cd nope 2>/dev/null; echo $?; cd a.txt 2>/dev/null; echo $?; cd src/web/..; ls; cd ..; pushd src >/dev/null; basename "$PWD"; popd >/dev/null; ls -d src
#### cd-link
ln -s src/web w; cd w; basename "$PWD"; basename "$(pwd -P)"; ls ..; cd ..; ls -d w
#### dotdot-through-link
ln -s src/web w; cat w/../util.py | head -1; head -1 < w/../util.py
#### command-lookup
f() { :; }; type -t f cd if; command -v f; command -v nosuch || echo none; echo() { printf 'fn\n'; }; command echo real; builtin echo real
#### process-substitution
comm -12 <(sort a.txt) <(sort b.txt); cat <(echo a) <(echo b); paste <(seq 2) <(seq 3 4); wc -l < <(seq 5)
#### output-substitution
echo a | tee >(cat > f) > /dev/null; sleep 0.1; cat f
#### local-status
f() { local x=$(false); echo $?; local y; y=$(false); echo $?; }; f
#### and-or-chains
true && false || echo a && echo b; false && echo no; echo $?
#### for-default
f() { for x; do echo $x; done; }; f a b; for x in; do echo no; done; echo $?
#### unset-forms
a=1; f() { :; }; unset a; unset -f f; echo "[${a-}]"; type -t f || echo gone
#### many-iterations
n=0; for ((i=0;i<30000;i++)); do n=$((n+i)); done; echo $n
#### binary-variable
printf 'caf\xe9\n' > l; x=$(cat l); echo "$x" | od -An -tx1
#### binary-read
printf 'caf\xe9 au lait\n' > l; while read -r x; do echo "$x"; done < l > m
#### ansi-byte
echo $'\xfe' | od -An -tx1
#### utf8-roundtrip
printf 'é日本' > a; cat a > b; cmp a b && wc -c < b
#### lineno-random
echo $LINENO; r=$RANDOM; ((r>=0 && r<32768)) && echo ok; echo $SECONDS
#### assignment-prefix
x=1; x=2 true; echo $x; f() { echo $x; }; x=3 f; echo $x; IFS=: read a b <<< p:q; echo "$a $b"; LC_ALL=C sort a.txt
#### transformations
s="it's a"; echo "${s@Q} ${s@U}"
#### xtrace
set -x; echo a; set +x; echo b
#### nested-quotes-default
echo "${u:-"a  b"}" ${u:-a  b} "${u:-$(echo c)}" "${u:-'q'}"
#### replace-special
s=a/b/c; echo "${s//\//\\}" "${s/b/$s}" "${s//b/ }"; t='x y'; echo "${t// /_}"; n=$'a\nb'; echo "${n//$'\n'/,}"
#### replace-ampersand
s=abc; r='x&y'; echo "${s/b/[&]}" "${s/b/$r}" "${s/b/"$r"}"
#### piped-loop-runs-commands
ls *.txt | while read -r f; do head -1 "$f"; [ -f "$f" ] && x=$(echo "$f" | tr a b) && echo "$x"; done; cat a.txt | while read -r u; do while read -r v; do echo $u$v; done < b.txt; done
#### piped-block-runs-commands
cat a.txt | { mkdir q; cat; }; tar cf - src | (mkdir o && cd o && tar xf -); cat a.txt | grep "$(basename /x/apple)"; cat a.txt | while read -r l; do [[ -f $l ]] || echo "$l"; done
#### nested-expansions
f=old.py; o=old; n=new; echo "${f/old/${n}}" "${f/${o}/${n}x}" "${f#${f:0:1}}" "${f/o/$(echo q)}" "${f/'.'/_}"; p=$PWD/src/a; echo "${p#$(pwd)/}"
#### default-with-substitution
echo "${name:-$(basename "a b")}" "${w:-`echo c`}"; s=1; echo "${s:-$(touch "not made")}" "${s:+$(echo "set")}" "${u:-${v:-deep}}"
#### arithmetic-with-expansions
x=1.5; if (( $(echo "$x > 1" | bc -l) )); then echo big; fi; t=10:30; echo $(( ${t:0:2} * 60 + ${t:3:2} )); t=1,200; echo $(( ${t//,/} + 1 )); a=(1 2); for ((i=0; i<${#a[@]}; i++)); do echo $i; done; IFS=+; echo "$((${a[*]}))"
#### saved-ifs
o=$IFS; IFS=,; IFS=$o; x='a b'; set -- $x; echo $#
#### double-bracket-files
[[ -x a.txt ]] || chmod +x a.txt; [[ -p b.txt || -f b.txt/ ]]; echo $?; touch -d 2020-01-01 b.txt; [[ a.txt -nt b.txt && ! -s nope ]]; echo $?; x=-f; [[ $x == -f && -d src ]]; echo $?
#### block-changes-directory
f=o; { cd src && ls; f=p; } > $f; cd web > q
#### merged-streams
bash -c 'echo a; echo b >&2; echo c' 2>&1; cat a.txt nope b.txt 2>&1 | cut -c1-4
#### script-knows-itself
mkdir bin; printf '%s\n' 'cd "$(dirname "${BASH_SOURCE[0]}")/.." && ls src; echo "$0 ${0##*/} $0x"; [[ ${BASH_SOURCE[0]} == "$0" ]] && echo main' > bin/s; bash bin/s; source bin/s; echo $?; bash -c 'exec > f; echo in'
#### errexit-case
set -e; for x in a b c; do case $x in a) [ -f nope ] && echo y;; b) ! true ;; esac; echo "$x $?"; done; case a in a) false; echo no;; esac; echo no
#### status-reaches-a-redirected-block
log() { echo "$*"; }; false; log "code $?" >> l; (exit 3); if [ $? -eq 3 ]; then echo three; fi > o; false; echo x | { echo $?; cat; }
#### errexit-block-redirection
set -e; { echo a; } > nodir/r; echo wrote
#### errexit-nested-substitution
v=${V:-$(jq -er ".nope" package.json)} || echo "failed $?"; set -e; n=$(( $(grep -c zz a.txt) + 1 )); echo no
#### errexit-exit-trap
set -e; t=x; cleanup() { echo "rc $1"; [ -f nope ] && rm nope; }; trap "cleanup \$?; [[ -x a.txt ]] && echo $t" EXIT; echo a
#### block-reads-before-it-writes
while read -r l; do echo "x$l"; done <<< "$(cat a.txt)" > a.txt; while read -r l; do :; done < nope > b.txt; echo $?
#### beside-the-guards
n=07; m=08; echo $((n + 10#$m)); r='a&b'; s=xyz; echo "${s/y/"$r"}"; printf '%.2f %g\n' 3.14159 0.1; [[ foo-12 =~ ^(foo|bar)-([0-9]+)$ ]]; echo ${BASH_REMATCH[2]}; sh -c 'echo "$1"' _ hi; { :; } >> e; cat e
set -eu; a=(1); echo "${a[0]}" "${a[3]-x}"; echo $nope
