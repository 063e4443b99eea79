"""A small random data folder in the layout of every CLUE task. Where a task has a rule to learn, it is simple."""

import json
import random
import re

HANZI = "的一是不了人在有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年过发后作里"
HANZI += "新款支持小镇建车站底书学习"
NLI = ["entailment", "neutral", "contradiction"]


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def lines(records):
    return "".join(dumps(record) + "\n" for record in records)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def squad(context, question, answer, start, key="Q0"):
    qas = [{"id": key, "question": question, "answers": [{"text": answer, "answer_start": start}]}]
    return {"data": [{"paragraphs": [{"context": context, "qas": qas}]}]}


def conllu(sentences):
    """Each sentence is a list of (word, part of speech)."""
    return "".join(
        f"# sent_id = s{number}\n# text = {''.join(word for word, _ in words)}\n"
        + "".join(f"{at}\t{word}\t_\t{tag}\t_\t_\t0\t_\t_\t_\n" for at, (word, tag) in enumerate(words, 1))
        + "\n"
        for number, words in enumerate(sentences)
    )


def build(root):
    draw = random.Random(0)

    def text(low=4, high=14):
        return "".join(draw.choices(HANZI[10:50], k=draw.randint(low, high)))

    def classification(folder, labels, record, files):
        for name, size in files.items():
            rows = []
            for row in range(size):
                index = row % len(labels)
                extra = {"id": row} if re.match(r"test[.1]", name) else {"label": labels[index]}
                rows.append(record(HANZI[index] * 2 + text()) | extra)
            write(root / (folder if "/" in folder else f"{folder}_public") / name, lines(rows))

    usual = {"train.json": 22, "dev.json": 11, "test.json": 7}

    def pair(first):
        return {"sentence1": first, "sentence2": text()}

    def coreference(first):
        target = {"span1_text": first[:2], "span1_index": 0, "span2_text": "他", "span2_index": len(first)}
        return {"text": f"{first}他{text()}", "target": target}

    classification("afqmc", ["0", "1"], pair, usual)
    classification("cmnli", NLI, pair, usual)
    classification("ocnli", NLI, pair, {"train.50k.json": 22, "dev.json": 11, "test.json": 7})
    classification("tnews", ["100", "106", "116"], lambda first: {"sentence": first}, usual | {"test1.0.json": 4})
    classification("iflytek", ["0", "70", "118"], lambda first: {"sentence": first}, usual)
    classification("cluewsc2020", ["true", "false"], coreference, usual | {"test1.0.json": 4})
    classification("csl", ["0", "1"], lambda first: {"abst": text(), "keyword": [first, text(2, 3)]}, usual)
    diagnostics = [{"index": row, "premise": text(), "hypothesis": text()} for row in range(5)]
    write(root / "clue_diagnostics_public" / "diagnostics_test.json", lines(diagnostics))

    for folder in ("cmrc2018", "drcd"):
        for name, size in usual.items():
            articles = []
            for row in range(size):
                before, answer = text(2, 40), "书学习"
                gold = ("FAKE_ANSWER_1", -1) if name == "test.json" else (answer, len(before))
                articles += squad(before + answer + text(2, 30), text(), *gold, key=f"{name[:-5]}_{row}")["data"]
            write(root / f"{folder}_public" / name, dumps({"data": articles}))

    c3 = {"d-train": 11, "m-train": 11, "d-dev": 6, "m-dev": 5, "test1.1": 5, "test1.0": 3}
    for name, size in c3.items():
        items = []
        for row in range(size):
            options = [text(2, 4) for _ in range(2 + row % 4)]
            options[row % 2] = "书学习"
            extra = {"id": row} if name.startswith("test") else {"answer": "书学习"}
            items.append([[text(), text()], [{"question": text(), "choice": options, **extra}]])
        write(root / "c3_public" / f"{name}.json", dumps(items))

    for name, (groups, tag) in {
        "train": (7, 0),
        "dev": (4, 577157),
        "test1.1": (3, 623377),
        "test1.0": (2, 600168),
    }.items():
        rows, answers = [], {}
        for _ in range(groups):
            tags = [f"#idiom{tag + index:06}#" for index in range(3)]
            tag, chosen = tag + 3, draw.sample(range(4), 3)
            answers |= dict(zip(tags, chosen, strict=True))
            candidates = [text(4, 4) for _ in range(4)]
            candidates[chosen[0]] = "小镇车站"
            content = [text() + tags[0] + text(), text() + tags[1] + text() + tags[2]]
            rows.append({"candidates": candidates, "content": content})
        write(root / "chid_public" / f"{name}.json", lines(rows))
        if not name.startswith("test"):
            write(root / "chid_public" / f"{name}_answer.json", dumps(answers))

    few = {"train_0": 22, "dev_0": 11, "train_1": 8, "dev_1": 6, "train_few_all": 24, "dev_few_all": 12}
    few = {f"{name}.json": size for name, size in (few | {"test_public": 9, "test": 7}).items()}
    for name, labels, record in (
        ("eprstmt", ["Negative", "Positive"], lambda first: {"sentence": first}),
        ("csldcp", ["力学", "法学"], lambda first: {"content": first}),
        ("tnews", [100, 106], lambda first: {"sentence": first}),
        ("iflytek", [0, 118], lambda first: {"sentence": first}),
        ("ocnli", NLI, pair),
        ("bustm", ["0", "1"], pair),
        ("csl", ["0", "1"], lambda first: {"abst": text(), "keyword": [first]}),
        ("cluewsc", ["true", "false"], coreference),
    ):
        classification(f"fewclue/datasets/{name}", labels, record, few)
    for name, size in few.items():
        blanks = ({"id": 3000 + row, "content": f"{text()}#idiom#{text()}", "answer": row % 7} for row in range(size))
        rows = [blank | {"candidates": [text(4, 4) for _ in range(7)]} for blank in blanks]
        write(root / "fewclue/datasets/chid" / name, lines(rows))

    words = [("我们", "PRON"), ("学习", "VERB"), ("车站", "NOUN"), ("的", "PART"), ("新款", "ADJ"), ("2008", "NUM")]
    for name, size in usual.items():
        split = name.removesuffix(".json")
        reviews = "".join(f"{row % 2}\t{HANZI[row % 2] * 2}{text()}\n" for row in range(size))
        write(root / "chnsenticorp" / f"{split}.tsv", "label\ttext_a\n" + reviews)
        pairs = (f"{'的' * (row % 6)}{'一' * (5 - row % 6)}\t{text(2, 3)}\t{row % 6}\n" for row in range(size))
        write(root / "stsb" / f"sts-b-{split}.txt", "".join(pairs))
        sentences = [draw.choices(words, k=draw.randint(2, 6)) for _ in range(size)]
        write(root / "ud_gsdsimp" / f"zh_gsdsimp-ud-{split}.conllu", conllu(sentences))
        rows = []
        for row in range(size):
            before, (label, mention) = text(0, 50), [("address", "小镇"), ("book", "书学习")][row % 2]
            marked = {label: {mention: [[len(before), len(before) + len(mention) - 1]]}}
            rows.append({"text": before + mention + text()} | ({"id": row} if split == "test" else {"label": marked}))
        write(root / "cluener_public" / name, lines(rows))
    return root
