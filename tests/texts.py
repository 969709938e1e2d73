"""Model-written texts in the encodings that people have."""

# In GBK, every line but the last is valid UTF-8 too.
SETTINGS = (
    "mode = 1 ; 模式\nstate = 1 ; 状态\nsystem = 1 ; 系统\ndir = 1 ; 目录\nport = 80 ; 端口\n"
)
JAPANESE = "こんにちは、世界。\n表示するソース = 1\n"  # In Shift_JIS, 表 and ソ end in a backslash.
# Each has the encoding's name, the codec that saved it, and the text.
SAMPLES = [
    ("GBK", "gbk", SETTINGS),
    ("Shift_JIS", "shift_jis", JAPANESE),
    ("EUC-JP", "euc_jp", "これは日本語の設定です。\n番号 = 1\n"),
    ("Big5", "big5", "這是繁體中文的設定檔。\n數量 = 1\n"),
    ("EUC-KR", "euc_kr", "안녕하세요 설정 파일입니다\n번호 = 1\n"),
    ("Windows-1250", "cp1250", "Zażółć gęślą jaźń, proszę.\nilość = 1\n"),
    ("Windows-1251", "cp1251", "Привет, мир! Это настройки.\nномер = 1\n"),
    ("KOI8-R", "koi8-r", "Привет, мир! Это настройки.\nномер = 1\n"),
    ("Windows-1252", "cp1252", "Grüße für 5 €\nGröße = 1\n"),
    ("Windows-1253", "cp1253", "Καλημέρα κόσμε, τι κάνεις\nαριθμός = 1\n"),
    ("Windows-1254", "cp1254", "Günaydın, nasılsınız? Teşekkürler\nsayı = 1\n"),
    ("Windows-1255", "cp1255", "שלום עולם, מה שלומך\nמספר = 1\n"),
    ("Windows-1256", "cp1256", "مرحبا بالعالم كيف حالك\nرقم = 1\n"),
    ("Windows-874", "cp874", "สวัสดีชาวโลก ยินดีต้อนรับ\nเลข = 1\n"),
    ("UTF-16 BE", "utf-16-be", "Grüße für 5 €\nGröße = 1\n"),
]
