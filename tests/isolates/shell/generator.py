"""Seeded, model-written generators of awkward trees, and of scripts over them.

The scripts lean on the allowlist's edges on purpose. The test keeps those that it admits.
"""

import random
import shlex

NAMES = [
    *"a.txt b.txt B.txt c.csv notes.md x x.y.z Makefile _u 10 9 .hidden .env".split(),
    *"-n -e -rf --help -dash.txt é.txt ß.md 日本語.txt файл.csv 😀.txt a*b q? [x] a[1].txt".split(),
    *"it's $HOME a&b a;b #h ~t {a,b} (p) a=b a:b !b %s `t` a|b <l>".split(),
    *"a a-b.txt a.txt.bak é éa.txt ab * *.txt".split(),
    *["two words.txt", " lead", "trail ", 'say "hi"', "back\\slash"],
    *["e\u0301.txt", "no\u00a0break"],
]
UNUSUAL_NAMES = ["tab\tname", "new\nline", "zero\u200bwidth"]
UNTYPED_NAMES = ["latin\udce9.txt", "cr\rname", "bell\a"]
FOLDERS = ["src", "docs", "my dir", "-d", "naïve", ".git", "src/deep", "src/a b", "empty", "d.txt"]
FOLDERS += ["src.old", "src 2", "Src", "my"]
WORDS = [
    *"alpha beta Beta GAMMA foo foobar foo_bar a b ab aab abab x 0 7 007 10 -3 2.5 1e3".split(),
    *'a.b a*b (x) [y] {z} a+b a|b $5 ^up & \\n \\ / # % it\'s "q" -n -- = ; ?'.split(),
]
FOREIGN = "é É straße İ ſ K 日本 файл 😀 e\u0301 \u00a0 \u2028 \ufeff \U0010ff80".split(" ")
ATOMS = [
    *"a b o e x foo beta A 0 1 , _ - = & . . . \\. \\* \\[ \\$ \\\\ \\s \\w é 日 / # %".split(),
    *"[a-z] [A-Z] [0-9] [^a-z] [ab] [^,] [a-z0-9_] [.,-] [[:digit:]] [[:space:]]".split(),
    *["[[:alpha:]]", "[^[:alnum:]]", " ", "[^ ]", "'", '"', "[/]", "[(]"],
]


def content(rng):
    kind = rng.choices(
        ["lines", "table", "foreign", "crlf", "empty", "binary", "latin", "script", "long"],
        [10, 5, 3, 2, 2, 1, 0.5, 1, 0.1],
    )[0]
    if kind in ("empty", "binary"):
        return rng.randbytes(rng.randrange(200)) + b"\0foo\n" if kind == "binary" else b""
    words = WORDS + FOREIGN * 2 * (kind == "foreign") + ["caf\udce9"] * 9 * (kind == "latin")
    gaps = [",", ",", ":"] if kind == "table" else [" ", " ", " ", "  ", "\t", "", "\f", "\x1c"]
    pool = [
        rng.choice(["", "", "", " "])
        + rng.choice(gaps).join(rng.choices(words, k=rng.randrange(5)))
        for _ in range(rng.randint(1, 12))
    ]
    lines = rng.choices(pool, k=30_000 if kind == "long" else rng.randint(1, 16))
    end = "\r\n" if kind == "crlf" else "\n"
    text = "#!/bin/sh\n" * (kind == "script") + end.join(lines) + end * (rng.random() < 0.8)
    return text.encode(errors="surrogateescape")


def tree(rng, top):
    """{path: (kind, mode, contents or target)}, with parents first."""
    found = {}
    for folder in rng.sample(FOLDERS, 5):
        for path in (folder.partition("/")[0], folder):
            found[path] = ("directory", rng.choice([0o755] * 16 + [0o700, 0o555, 0o2775]), b"")
    places = ["", "", "", *(f"{folder}/" for folder in found if folder != "empty")]
    unusual = rng.sample(UNUSUAL_NAMES + UNTYPED_NAMES, rng.choice([0, 0, 0, 2]))
    for name in rng.sample(NAMES[:8], 3) + rng.sample(NAMES, 10) + unusual:
        mode = rng.choice([0o644, 0o644, 0o644, 0o755, 0o600, 0o444, 0o666, 0] * 4 + [0o4755])
        found[rng.choice(places) + name] = ("file", mode, content(rng))
    plain = list(found)
    for name in rng.sample(["link", "l.txt", "to dir", "lnk.md"], 2):
        place = rng.choice(places)
        target = rng.choice([*plain, *plain, "missing", "missing/x", name])
        start = rng.choice(["../" * place.count("/")] * 3 + [f"{top}/"])
        found[place + name] = ("symlink", 0o777, start + target)
    if rng.random() < 0.3:
        found["hard"] = ("link", 0, rng.choice([p for p in plain if found[p][0] == "file"]))
    return found


class Writer:
    """Writes one script. It remembers the files that it makes, so that most commands succeed."""

    def __init__(self, rng: random.Random, entries, top):
        self.rng, self.top, self.documents = rng, top, []
        typed = {p: e for p, e in entries.items() if not any(n in p for n in UNTYPED_NAMES)}
        self.files = [p for p, e in typed.items() if e[0] in ("file", "link")]
        self.folders = [p for p, e in typed.items() if e[0] == "directory"]
        self.links = [p for p, e in typed.items() if e[0] == "symlink"]

    def one(self, *choices):
        return self.rng.choice(choices)

    def maybe(self, chance):
        return self.rng.random() < chance

    def flags(self, *options, most=2):
        chosen = self.rng.sample(options, self.rng.randint(0, min(most, len(options))))
        if self.maybe(0.4) and chosen and all(len(option) == 2 for option in chosen):
            return ["-" + "".join(option[1] for option in chosen)]
        return chosen

    def quoted(self, text):
        style = self.rng.randrange(8)
        if style == 0:
            return '"' + "".join("\\" * (c in '"\\$`') + c for c in text) + '"'
        if style == 1 and text:
            return "".join("\\" * (not c.isalnum()) + c for c in text)
        if style == 2 and len(text) > 1:
            cut = self.rng.randrange(1, len(text))
            return self.quoted(text[:cut]) + self.quoted(text[cut:])
        if style == 3 and not {*text} & {*'"$`'} and not text.endswith("\\"):
            return f'"{text}"'
        return shlex.quote(text)

    def spelt(self, path):
        start = self.one(*[""] * 12, "./", "./", f"{self.top}/", f"{self.top}/", "../top/")
        start = start or "./" * (path[0] == "-")
        end = (
            self.one("/", "/", "/.", "//")
            if self.maybe(0.2 if path in self.folders else 0.02)
            else ""
        )
        return self.quoted(start + path + end)

    def file(self):
        odd = self.maybe(0.06) or not self.files
        return self.spelt(self.rng.choice([*self.links, "missing"] if odd else self.files))

    def folder(self):
        odd = self.maybe(0.1) or not self.folders
        return self.spelt(self.rng.choice([*self.links, "."] if odd else self.folders))

    def anything(self):
        return self.one(self.file, self.file, self.folder, self.link)()

    def link(self):
        return self.spelt(self.rng.choice(self.links))

    def new(self, kind):
        place = self.one("", "", *(f"{folder}/" for folder in self.folders[:2]))
        kind.append(path := place + self.one("out", "new.txt", "n w", "新", *NAMES[::3]) + "2")
        return self.spelt(path)

    def gone(self):
        kind = self.one(self.files, self.files, self.folders, self.links)
        if len(kind) < 2:
            return self.link()
        word = self.spelt(path := kind.pop(self.rng.randrange(len(kind))))
        for others in (self.files, self.folders):
            others[:] = [other for other in others if not other.startswith(f"{path}/")]
        return word

    def glob(self):
        start = self.one("", "", "", "./", "./", "src/", "*/", f"{self.top}/", "s?c/", "*/*/")
        return start + self.one(
            *"* *.txt *.txt *.md ?.* *.* a* .* *a* ? ?? *é* x* ** -* .h*".split()
        )

    def inputs(self):
        if self.maybe(0.08):
            return [self.one("*.txt", "./*.txt", "?.txt", self.glob())]
        return [self.file() for _ in range(self.one(1, 1, 1, 2, 3))]

    def pattern(self, extended, has_groups=True):
        pieces = []
        for _ in range(self.one(1, 1, 2, 2, 3, 4)):
            atom = self.one(*ATOMS, *(["\\(", "\\+", "\\|"] if extended else "(+?|{}"))
            piece = atom + self.one("", "", "*", "+" * extended)
            if has_groups and self.maybe(0.25):
                inner = piece + self.one("", "", self.one(*ATOMS), "|b" * extended)
                piece = f"({inner})" if extended else f"\\({inner}\\)"
            pieces.append(piece)
        return "^" * self.maybe(0.2) + "".join(pieces) + "$" * self.maybe(0.2)

    def grep(self):
        dialect = self.one("", "", "-E", "-F")
        text = self.pattern(dialect == "-E") if self.maybe(0.6) else self.one(*WORDS, *FOREIGN[:3])
        if self.maybe(0.2):
            text += ("|" if dialect == "-E" else "\\|") + self.pattern(dialect == "-E")
        flags = self.flags(*"-i -v -w -x -c -l -q -n -n -h -H -A1 -B2 -C1 -A0".split(), most=3)
        more = ["-e", self.quoted(self.one(*WORDS)), "-e"] if self.maybe(0.1) else []
        return ["grep", dialect, *flags, *(more or ["--"] * (text[0] == "-")), self.quoted(text)]

    def sed(self):
        extended, scripts = self.maybe(0.4), []
        for _ in range(self.one(1, 1, 1, 2, 3)):
            ends = [self.one("1", "2", "5", "$", f"/{self.pattern(extended)}/") for _ in range(2)]
            places, pattern = ",".join(ends[: self.one(0, 1, 2)]), self.pattern(extended)
            groups = pattern.count("(" if extended else "\\(") - pattern.count("\\(") * extended
            parts = [*"X & \\& \\n \\t \\\\ é $ . * [ - ;".split(), " ", *["\\1", "<\\1>"] * groups]
            new, mark = "".join(self.rng.choices(parts, k=self.one(0, 1, 2, 3))), self.one(*"//|#")
            swap = f"s{mark}{pattern}{mark}{new}{mark}{self.one('', 'g', 'g', 'p', 'gp')}"
            scripts.append(self.one(places + "p", places + "d", swap, swap, places + swap))
        words = [self.quoted(self.one(";", "; ").join(scripts))]
        if self.maybe(0.2):
            words = [word for script in scripts for word in ("-e", self.quoted(script))]
        return ["sed", *["-E"] * extended, *self.flags("-n"), *words]

    def filter(self):
        count = self.one(1, 2, 3, 10, 100)
        sets = [
            self.quoted(self.one(*"a-z A-Z 0-9 ab , \\n \\r \\t x aab a-z0-9".split(), " "))
            for _ in "12"
        ]
        return self.one(
            lambda: ["cat", *self.flags("-n")],
            lambda: ["head", self.one("", f"-{count}", f"-n {count}", f"-n{count}", f"-c {count}")],
            lambda: [
                "tail",
                self.one("", f"-{count}", f"-n {count}", f"-n +{count}", f"-c{count}"),
            ],
            lambda: ["wc", *self.one(["-l"], self.flags("-l", "-w", "-c"))],
            lambda: [
                "sort",
                *self.flags(*"-r -n -u -k2 -k1,1 -k2,3 -k3,2 -t, -t:".split(), most=3),
            ],
            lambda: ["uniq", *self.flags("-c", "-d", "-u")],
            lambda: [
                "cut",
                self.one("-d, -f", "-d ' ' -f", "-f", "-c") + self.one(*"1 2 2- 1-3 3,1".split()),
            ],
            lambda: [
                "tr",
                *self.one(sets, ["-d", sets[0]], ["-s", sets[0]], ["-s", *sets], ["-ds", *sets]),
            ],
            lambda: ["sha256sum"],
            *[self.grep, self.sed] * 3,
        )()

    def reader(self):
        words = self.filter()
        if self.maybe(0.1):
            return [*words, self.document()]
        if self.maybe(0.05):
            return words
        if words[0] == "tr" or self.maybe(0.15):
            return [*words, self.one("<", "< ") + self.file()]
        return words + self.inputs()[: 1 if words[0] == "uniq" else 9]

    def text(self):
        return self.one("", " ", "\n").join(
            self.rng.choices(WORDS + FOREIGN, k=self.one(0, 1, 1, 2, 3))
        )

    def document(self):
        odd = ["$x", "$(id)", "`id`", "a\\", "\tEOF", "EOF ", "'", '"', "", "# no", "}", "${"]
        lines = [self.one(self.text(), self.one(*odd)) for _ in range(self.rng.randrange(5))]
        self.documents.append("".join(f"{line}\n" for line in [*lines, "EOF"]))
        return self.one("<<'EOF'", "<<'EOF'", '<<"EOF"', "<< 'EOF'")

    def words(self):
        count = self.rng.randrange(4)
        return [self.glob() if self.maybe(0.25) else self.quoted(self.text()) for _ in range(count)]

    def walk(self):
        places = self.one([], ["."], ["."], [self.folder()], [self.folder(), self.anything()])
        names = [self.quoted(name) for name in "*.txt * a* ?.* src .* *é* ?".split()]
        if self.maybe(0.5):
            only = self.flags(
                f"--include={self.one(*names)}", "--exclude-dir=src", "--exclude-dir=.git"
            )
            words = [*(grep := self.grep())[:1], "-r", *only, *grep[1:], *places]
        else:
            tests = [f"-name {self.one(*names)}", f"-type {self.one(*'fdl')}", "-path './src/*'"]
            tests = [
                self.one("", "", "! ", "-not ") + test
                for test in self.rng.sample(tests, self.one(0, 1, 2, 3))
            ]
            depths = self.flags(
                "-maxdepth 1", "-maxdepth 2", "-mindepth 1", "-mindepth 2", "-maxdepth 0"
            )
            words = ["find", *places, *depths, self.one(" ", " -o ").join(tests)]
        between = self.one("", "", "", "| grep -v x", "| cut -d: -f1")
        return [*words, between, "|", self.one("sort", "sort", "sort -u", "sort -rn", "wc -l")]

    def source(self):
        formats = ["%s\\n", "%s", "%s-%s\\n", "a\\tb\\\\n", "100%%\\n", "é %s\n", ""]
        return self.one(
            *[self.reader] * 6,
            *[self.walk] * 2,
            lambda: ["echo", *self.flags("-n"), *self.words()],
            lambda: ["printf", self.quoted(self.one(*formats)), *self.words()],
            lambda: ["cat", self.document()],
            lambda: ["echo", self.one("*/*", "*/*.txt", "src*/*", "*/.*", "./*/*/*", "*/a*")],
            lambda: (
                ["ls", *self.flags(*"-1 -a -A -d -p -R".split(), most=3)]
                + [
                    self.one(self.anything, self.folder, self.glob)()
                    for _ in range(self.one(0, 1, 1, 2))
                ]
            ),
            lambda: [self.one("pwd", "true", "false", ":")],
        )()

    def pipeline(self):
        words = self.source() + [self.one("2>&1", "2>/dev/null")] * self.maybe(0.1)
        for _ in range(self.one(0, 0, 0, 1, 1, 2)):
            words += [self.one("|", "|", "|\n"), *self.filter()]
        if self.maybe(0.3):
            target = self.one(
                self.file, lambda: self.new(self.files), lambda: self.new(self.files), self.link
            )()
            words += [self.one(">", "> ", ">> ", "| tee ", "| tee -a ") + target]
        return words + ["> /dev/null"] * self.maybe(0.02)

    def change(self):
        def target():
            return self.one(self.folder, self.folder, self.anything, *[lambda: self.new([])] * 3)()

        return self.one(
            lambda: ["mkdir", *self.flags("-p"), self.new(self.folders)],
            lambda: ["mkdir", "-p", self.anything() + self.one("", "/p/q", "/p/../q", "/./p/")],
            lambda: ["touch", self.one(self.anything, lambda: self.new(self.files))()],
            lambda: ["rm", self.one("-r", "-rf", "-f", "-r"), self.gone()],
            lambda: ["rm", self.one("-rf", "-f"), self.glob()],
            lambda: ["rmdir", self.one("empty", "empty/", self.folder())],
            lambda: ["cp", self.file(), self.one(target, lambda: self.new(self.files))()],
            lambda: ["cp", "-r", self.anything(), target()],
            lambda: [self.one("cp", "cp -r", "mv"), *self.inputs(), self.folder()],
            lambda: ["mv", self.gone(), target()],
            lambda: ["ln", "-s", self.anything(), self.one(target, lambda: self.new(self.links))()],
            lambda: ["chmod", self.one(*"+x 600 755 u+w a+rx +w 000 g+w".split()), self.anything()],
            lambda: [*(sed := self.sed())[:1], "-i", *sed[1:], *self.inputs()],
            lambda: [*(sed := self.sed())[:1], "-i", *sed[1:], self.one(self.file, self.link)()],
        )()

    def test(self):
        words = [
            *["!"] * self.maybe(0.2),
            f"-{self.one(*'efdsL')}",
            self.one(self.anything, self.glob)(),
        ]
        return self.one(["test", *words], ["[", *words, "]"])

    def enter(self):
        folder = self.one(*self.folders, *self.folders, *self.links)
        for kind in (self.files, self.folders):
            kind[:] = [p.removeprefix(f"{folder}/") for p in kind if p.startswith(f"{folder}/")]
        self.top += f"/{folder}"
        return ["cd", self.quoted(self.one(self.top, "./" + folder, folder))]

    def script(self):
        source = ""
        for left in reversed(range(self.one(1, 1, 2, 2, 3, 4))):
            kinds = [self.pipeline, self.change, self.test, self.enter]
            words = self.rng.choices(kinds, [12, 7, 1, 0.7 * left])[0]()
            source += self.one(*[" "] * 9, "  ", "\t", " \\\n").join(filter(None, words))
            source += (
                self.one("; ", ";", "&&", " && ", " || ", "\n", " # it's $x\n", " # a\n\n", " &&\n")
                if left
                else "\n"
            )
            if source.endswith("\n"):
                source, self.documents = source + "".join(self.documents), []
        return source if self.maybe(0.5) else source.removesuffix("\n")
