"""How fast `scan` clears clean text, as a whole process, and whether its memory grows with the file."""

import statistics

import corpus
from harness import data_file, duration, ours, peak_memory, report

MB = 1_000_000
LANGUAGES = (
    "Модель читает токены, а не буквы на экране, и поэтому в файле config.json важен каждый знак.\n"
    "模型读到的是词元，而不是屏幕上的文字，所以每一个字符都很重要。\n"
    "Το μοντέλο διαβάζει σύμβολα και όχι τα γράμματα της οθόνης.\n"
    "مدل نشانه\u200cها را می\u200cخواند و نه آنچه را که روی صفحه دیده می\u200cشود.\n"
    "मॉडल टोकन पढ़ता है, स्क्रीन के अक्षर नहीं। ❤\ufe0f\n"
)


def run():
    texts = {"prose and code": corpus.mixed(10 * MB), "five scripts": LANGUAGES * (10 * MB // len(LANGUAGES.encode()))}
    for name, text in texts.items():
        for copies in (1, 10):
            path = data_file("scan.txt", text * copies)
            size = path.stat().st_size / MB
            scan = ours("scan", path)
            seconds = statistics.median(scan() for _ in range(5))
            _, peak = peak_memory("scan", path)
            figures = f"{duration(seconds)}, {size / seconds:.0f} MB/s, {peak:.0f} MB of memory"
            report(f"`scan` {size:.0f} MB of {name}", "–", "–", figures, "–")
            path.unlink()
