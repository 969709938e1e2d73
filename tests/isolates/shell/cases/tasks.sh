#### e01
pwd && ls && echo "---" && cat README.md | head -50
#### e02
find . -type f -not -path './node_modules/*' -not -path './.git/*' | sort | head -100
#### e03
find . -name '*.py' -exec wc -l {} + | sort -rn | head -20
#### e04
for f in src/*.py; do echo "=== $f ==="; cat -n "$f"; echo; done
#### e05
ls -d */ 2>/dev/null; ls -a | grep '^\.'
#### e06
cat pyproject.toml 2>/dev/null || cat setup.py 2>/dev/null || echo "no python packaging"
#### e07
find . -type f | sed 's/.*\.//' | sort | uniq -c | sort -k1,1nr -k2
#### e08
nl -ba src/app.py | sed -n '3,8p'
#### e09
find . -maxdepth 3 -type d \( -name node_modules -o -name .git \) -prune -o -print | sort | sed -e 's|[^/]*/|  |g'
#### e10
head -n 3 src/*.py src/web/*.js
#### e11
for d in src tests docs; do [ -d "$d" ] && echo "$d: $(find $d -type f | wc -l) files" || echo "$d: missing"; done
#### e12
cd src && ls -R && cd .. && wc -l *.txt
#### e13
find . -type f -printf '%s\t%p\n' | sort -nr | head -5
#### e14
sed -n '1,5p' src/app.py; echo ...; tail -n +9 src/app.py | cat -A
#### e15
test -f .env && sed 's/=.*/=<redacted>/' .env
#### e16
stat -c '%a %s %n' src/*.py README.md
#### e17
awk 'FNR==1{print "--- " FILENAME} {printf "%4d  %s\n", FNR, $0}' src/app.py src/util.py
#### e18
ls src/*.{py,ts} 2>/dev/null; echo "exit: $?"
#### e19
shopt -s globstar nullglob
files=(src/**/*.py src/**/*.js src/**/*.ts)
echo "${#files[@]} source files"
printf ' - %s\n' "${files[@]}"
#### e20
find . -type f -print0 | sort -z | while IFS= read -r -d '' f; do printf '%-24s %5d\n' "${f#./}" "$(wc -c < "$f")"; done
#### s01
grep -rn "old_name" --include="*.py" . | sort
#### s02
grep -rniE 'todo|fixme|xxx' . --exclude-dir={node_modules,.git} | sort
#### s03
grep -n "^def \|^class \|^    def " src/app.py
#### s04
grep -n -A3 -B1 'def main' src/app.py
#### s05
grep -rhoE '^(import|from) [a-zA-Z_.]+' src | awk '{print $2}' | sort -u
#### s06
grep -rL 'import os' src --include='*.py' | sort
#### s07
if grep -rq 'console\.log' src; then echo "found debug output:"; grep -rn 'console\.log' src; exit 1; fi
#### s08
grep -oP 'require\("\K[^"]+' src/web/index.js
#### s09
find src -name '*.py' | sort | xargs grep -c 'def '
#### s10
awk '/^class App/,/^$/' src/app.py
#### s11
n=$(grep -n 'def old_name' src/util.py | cut -d: -f1); sed -n "$((n-1)),$((n+5))p" src/util.py
#### s12
for fn in $(grep -hoP '(?<=def )\w+' src/*.py); do c=$(grep -rw "$fn" src | wc -l); [ "$c" -le 1 ] && echo "unused: $fn"; done; true
#### s13
grep -nP '[^\x00-\x7F]' README.md
#### s14
grep -rn '[[:space:]]$' src || echo "no trailing whitespace"
#### s15
awk 'length > 35 {print FILENAME":"FNR": "length" chars"}' src/*.py
#### s16
sed -n '/^## Install/,/^## /{/^## /!p}' README.md
#### s17
grep -vE '^\s*(#|$)' .env | cut -d= -f1
#### s18
grep -rn -F 're.sub(r"\W+"' src/ 2>&1 | head
#### s19
for p in slug main nonexistent; do echo "## $p"; grep -rn "\b$p\b" src | sort || echo none; done
#### s20
grep -c TODO src/*.py | grep -v ':0$' | awk -F: '{s+=$2} END {print s " TODOs in " NR " files"}'
#### d01
sed -i 's/print("hello")/print("hello, world")/' src/app.py && grep -n hello src/app.py
#### d02
sed -i '2a import logging' src/app.py && head -5 src/app.py
#### d03
sed -i '/^def main():/a\    """Entry point."""' src/app.py; cat src/app.py
#### d04
cat >> src/util.py <<'EOF'


def clamp(x, lo, hi):
    """Keep `x` in [lo, hi]; costs $0."""
    return max(lo, min(hi, x))
EOF
tail -8 src/util.py
#### d05
cp src/app.py src/app.py.bak && sed -i '/TODO/d' src/app.py && diff src/app.py.bak src/app.py; rm src/app.py.bak
#### d06
{ head -n 4 src/app.py; cat <<'EOF'
def main(argv=None):
    print("hi")
    return 0
EOF
tail -n +8 src/app.py; } > src/app.py.new && mv src/app.py.new src/app.py && cat src/app.py
#### d07
sed -i '5,7c\
def main():\
    return App().run()' src/app.py
cat src/app.py
#### d08
grep -q '^DEBUG=' .env && sed -i 's/^DEBUG=.*/DEBUG=1/' .env || echo 'DEBUG=1' >> .env; cat .env
#### d09
tmp=$(mktemp)
awk '/^class App/ && !done {print "@dataclass"; done=1} {print}' src/app.py > "$tmp" && cat "$tmp" > src/app.py
rm -f "$tmp"
cat src/app.py
#### d10
sed -i -e '1i #!/usr/bin/env python3' -e '$a\\nif __name__ == "__main__":\n    sys.exit(main())' src/app.py; chmod +x src/app.py; cat src/app.py
#### d11
sed -i.orig -E 's/^(PORT)=([0-9]+)/\1=3000 # was \2/' .env && diff -u .env.orig .env | tail -n +3
#### d12
patch -p1 <<'EOF'
--- a/a.txt
+++ b/a.txt
@@ -1,3 +1,3 @@
 apple
-banana
+blackberry
 cherry
EOF
cat a.txt
#### d13
sed -i 's/\r$//; s/[ \t]*$//' src/*.py && echo cleaned
#### d14
printf '%s\n' node_modules/ '*.pyc' .env dist/ > .gitignore; for e in .env .venv/; do grep -qxF "$e" .gitignore || echo "$e" >> .gitignore; done; cat .gitignore
#### d15
sed -i '0,/import/s//from __future__ import annotations\nimport/' src/app.py; head -4 src/app.py
#### d16
cat > snippet.txt <<'EOF'

Requires Python 3.11.
EOF
sed -i '/pip install x/r snippet.txt' README.md && rm snippet.txt && cat README.md
#### d17
content=$(<src/util.py)
old='def slug(s):'
new='def slug(s: str) -> str:'
if [[ "$content" == *"$old"* ]]; then printf '%s\n' "${content/"$old"/"$new"}" > src/util.py; else echo "not found" >&2; exit 1; fi
cat src/util.py
#### d18
[ -n "$(tail -c1 a.txt)" ] && echo >> a.txt; echo elderberry | tee -a a.txt b.txt; wc -l a.txt b.txt
#### d19
sed -i '/^def old_name/,$ s/^/# /' src/util.py && sed -n '5,$p' src/util.py
#### d20
(echo "# Changelog"; echo; echo "## $(jq -r .version package.json)"; echo "- Initial release") > CHANGELOG.md; cat CHANGELOG.md
#### r01
grep -rl old_name src | xargs sed -i 's/\bold_name\b/new_name/g'; grep -rn '_name' src | sort
#### r02
find src -name '*.js' | while read f; do mv "$f" "${f%.js}.ts"; done; find src -type f | sort
#### r03
set -euo pipefail
mkdir -p src/core
mv src/util.py src/core/
touch src/core/__init__.py
find src -name '*.py' -exec sed -i 's/^import util/from core import util/' {} \;
find src | sort
#### r04
for f in src/*.py; do
  if ! head -1 "$f" | grep -q Copyright; then
    { echo "# Copyright 2024 Acme"; cat "$f"; } > "$f.tmp" && mv "$f.tmp" "$f"
    echo "updated $f"
  fi
done
#### r05
sed -i -E 's/const (\w+) = require\("([^"]+)"\);/import \1 from "\2";/' src/web/index.js; cat src/web/index.js
#### r06
declare -A map=([slug]=slugify [old_name]=countdown)
for k in "${!map[@]}"; do sed -i "s/\b${k}\b/${map[$k]}/g" src/util.py; done
cat src/util.py
#### r07
for f in *\ *; do mv -v -- "$f" "${f// /_}"; done
#### r08
cp -r src src_backup && sed -i 's/42/43/' src/web/index.js && diff -rq src src_backup; rm -rf src_backup
#### r09
sed -n '/^class App/,$p' src/app.py > src/models.py
sed -i '/^class App/,$d' src/app.py
sed -i '/^import sys/a from models import App' src/app.py
tail -n +1 src/app.py src/models.py
#### r10
find . -name __pycache__ -type d -exec rm -rf {} + 2>/dev/null; find . -name '*.pyc' -delete; rm -rf node_modules; ls
#### r11
sed -E 's/_([a-z])/\U\1/g' src/util.py | grep -n oldName
#### r12
set -e
IFS=. read -r major minor patch <<< "$(jq -r .version package.json)"
new="$major.$((minor + 1)).0"
sed -i "s/\"version\":\"[^\"]*\"/\"version\":\"$new\"/" package.json
echo "Bumped to $new"
#### r13
mapfile -t files < <(grep -rl TODO src | sort)
for i in "${!files[@]}"; do echo "$((i+1))/${#files[@]} ${files[i]}"; sed -i 's/TODO:\?/TODO(team):/' "${files[i]}"; done
#### r14
replace() {
  local file=$1 old=$2 new=$3
  grep -qF -- "$old" "$file" || { echo "MISSING in $file: $old"; return 1; }
  sed -i "s|$old|$new|" "$file"
}
replace src/app.py 'return 0' 'return 1'
replace src/app.py 'nope' 'x' || echo skipped
#### r15
comm -3 <(sort a.txt) <(sort b.txt); diff <(sort a.txt) <(sort b.txt) | grep -c '^[<>]'
#### l01
grep ERROR app.log | tail -20
#### l02
awk '{print $3}' app.log | sort | uniq -c | sort -rn
#### l03
grep -oE '([0-9]{1,3}\.){3}[0-9]{1,3}' app.log | sort | uniq -c | sort -rn | head -3
#### l04
awk '$1=="2024-01-01" && $2>="10:00:02"' app.log
#### l05
total=$(wc -l < app.log); err=$(grep -c ERROR app.log); echo "error rate: $(echo "scale=1; $err*100/$total" | bc)%"
#### l06
awk '{d[$1]++; if ($3=="ERROR") e[$1]++} END {for (k in d) printf "%s total=%d errors=%d\n", k, d[k], e[k]}' app.log | sort
#### l07
mkdir -p logs; awk '{print > ("logs/" $1 ".log")}' app.log; wc -l logs/*
#### l08
s=$(date -d "$(head -1 app.log | cut -c1-19)" +%s); e=$(date -d "$(tail -1 app.log | cut -c1-19)" +%s); printf '%dh %02dm\n' $(((e-s)/3600)) $(((e-s)%3600/60))
#### l09
gzip -c app.log > app.log.1.gz && : > app.log && zcat app.log.1.gz | grep -c ERROR
#### l10
while read -r d t level rest; do case $level in ERROR|WARN) echo "[${level,,}] ${d}T$t ${rest% *}";; esac; done < app.log
#### l11
tac app.log | grep -m1 ERROR | cut -d' ' -f4-
#### l12
sed -E 's/^[0-9-]+ [0-9:]+ //; s/[0-9]+(\.[0-9]+){3}/<ip>/' app.log | sort | uniq -c
#### l13
for l in INFO WARN ERROR DEBUG; do n=$(grep -c "$l" app.log || true); printf '%-6s %s\n' "$l" "$(printf '#%.0s' $(seq 1 $n))"; done
#### c01
head -1 data.csv | tr ',' '\n' | nl
#### c02
awk -F, 'NR>1{s[$2]+=$3;n[$2]++} END{for(d in s) printf "%s\t%.2f\n", d, s[d]/n[d]}' data.csv | sort
#### c03
(head -n1 data.csv && tail -n +2 data.csv | sort -t, -k3,3nr) | column -t -s,
#### c04
awk 'BEGIN{FS=OFS=","} NR==1{print $0,"bonus";next}{print $0,$3*0.1}' data.csv > out.csv; cat out.csv
#### c05
tail -n +2 data.csv | cut -d, -f3 | paste -sd+ | bc
#### c06
tail -n +2 data.csv | while IFS=, read -r name dept pay; do echo "INSERT INTO staff VALUES ('$name', '$dept', $pay);"; done > seed.sql; cat seed.sql
#### c07
awk -F, 'NR==1{n=NF} NF!=n{print "bad row " NR; bad=1} END{if(!bad) print "ok: " NR-1 " rows"; exit bad}' data.csv
#### c08
sed 's/,/ | /g; s/^/| /; s/$/ |/; 1a |---|---|---|' data.csv
#### c09
cut -d, -f3 data.csv | sed 1d | sort -n | awk '{a[NR]=$1} END{print "min",a[1],"max",a[NR],"median",(NR%2?a[(NR+1)/2]:(a[NR/2]+a[NR/2+1])/2)}'
#### c10
join -t, <(tail -n +2 data.csv | sort) <(jq -r '.[] | "\(.name),\(.team)"' users.json | sort)
#### c11
jq -Rn '[inputs | split(",")] | .[0] as $h | .[1:] | map([$h, .] | transpose | map({(.[0]): .[1]}) | add)' data.csv
#### c12
awk -F, 'NR==1{for(i=1;i<=NF;i++)c[$i]=i;next} $c["pay"]>=100{print toupper($c["name"])}' data.csv
#### j01
cat package.json | jq '.scripts, .dependencies'
#### j02
jq '.scripts.lint = "eslint ." | .devDependencies.eslint = "^9"' package.json > tmp.json && mv tmp.json package.json && cat package.json
#### j03
jq -r '.dependencies | to_entries[] | "\(.key)@\(.value)"' package.json
#### j04
jq 'group_by(.team) | map({team: .[0].team, count: length, names: map(.name)})' users.json
#### j05
jq -r '(.[0] | keys_unsorted), (.[] | [.[]]) | @csv' users.json
#### j06
for f in *.json; do jq empty "$f" 2>/dev/null && echo "OK $f" || echo "BAD $f"; done
#### j07
jq -c '.[] | select(.on)' users.json | while read -r u; do id=$(jq -r .id <<<"$u"); mkdir -p users; echo "$u" | jq . > "users/$id.json"; done; ls users
#### j08
jq --arg n dee --argjson id 4 '. += [{id:$id,name:$n,team:null,on:false}] | map(.team //= "none")' users.json | jq -c '.[-1]'
#### j09
if jq -e '.dependencies | has("react")' package.json >/dev/null; then echo react; else echo "no react"; fi
#### j10
echo '{"scripts":{"dev":"vite"},"private":true}' | jq -s '.[0] * .[1]' package.json -
#### j11
jq -r 'paths(scalars) as $p | "\($p | join(".")) = \(getpath($p))"' package.json
#### j12
/bin/ls *.json | xargs -I{} sh -c 'echo "{}: $(jq length {})"'
#### f01
mkdir -p app/{api,models,tests} && touch app/{,api/,models/,tests/}__init__.py && find app | sort
#### f02
name=Button
mkdir -p src/components/$name
cat > src/components/$name/$name.tsx <<EOF
export function $name({ label }: { label: string }) {
  return <button className={\`btn \${label}\`} data-id="${name,,}">{label}</button>;
}
EOF
echo "export * from './$name';" > src/components/$name/index.ts
cat src/components/$name/*
#### f03
printf '.PHONY: test\ntest:\n\tpytest -q $(ARGS)\n' > Makefile; cat -T Makefile
#### f04
mkdir -p scripts && cat > scripts/check.sh <<'EOF'
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
echo "files: $(ls src | wc -l)"
EOF
chmod +x scripts/check.sh && bash -n scripts/check.sh && ./scripts/check.sh
#### f05
set -a; source .env; set +a
cat > config.yml <<EOF
server:
  port: ${PORT:-3000}
  host: ${HOST_NAME:-localhost}
EOF
cat config.yml
#### f06
for m in src/*.py; do b=$(basename "$m" .py); mkdir -p tests; [ -e tests/test_$b.py ] || printf 'from src import %s\n\n\ndef test_%s():\n    assert %s\n' $b $b $b > tests/test_$b.py; done; head tests/*
#### f07
mkdir -p dist && tar czf dist/src.tgz --exclude='*.js' src README.md && tar tzf dist/src.tgz | sort && sha256sum README.md | cut -c1-12
#### f08
#!/bin/bash
set -uo pipefail
pass=0; fail=0
check() { local d="$1"; shift; if "$@" >/dev/null 2>&1; then echo "✓ $d"; ((pass++)); else echo "✗ $d"; ((fail++)); fi; }
check "readme" test -s README.md
check "license" test -f LICENSE
check "main" grep -q 'def main' src/app.py
echo -e "\n$pass passed, $fail failed"
exit $(( fail > 0 ))
