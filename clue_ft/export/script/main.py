import json
import sys
from itertools import islice

from .model import Model
from .texts import predict

if __name__ == "__main__":
    model = Model()
    takes_json = model.settings["takes_json"]
    lines = (line.decode("utf-8-sig").rstrip("\r\n") for line in sys.stdin.buffer)
    while chunk := list(islice(lines, 4096)):
        for output in predict(model, [json.loads(line) if takes_json else line for line in chunk]):
            sys.stdout.buffer.write(json.dumps(output, ensure_ascii=False).encode() + b"\n")
