"""A wrong component gets a short message with its key, and a fault inside one keeps its traceback."""

import re
from pathlib import Path

import pytest

import clue_ft

WRONG = """
import threading, torch, clue_ft
from torch.nn.functional import cross_entropy

NUMBER = 3
def loss(logits, targets, gamma=1): return cross_entropy(logits, targets)
def one_argument(logits): return logits
def per_class(logits, targets): return logits
def detached(logits, targets): return cross_entropy(logits.detach(), targets)
def nothing(*arguments, **keywords): pass
def several(predictions, references): return {"f1": 1}
def negative(step, total_steps): return -1
def crashing(logits, targets): return len(5)

class NoMask(torch.nn.Linear):
    def forward(self, hidden): pass
class Unpooled(torch.nn.Linear):
    def forward(self, hidden, mask): return super().forward(hidden)
class NoSizes(torch.nn.Module):
    def __init__(self): super().__init__()

class Plain: pass
class Idle(clue_ft.Method): pass
class Misspelt(clue_ft.Method):
    def after_steps(self, state): pass
class NoState(clue_ft.Method):
    def after_step(self): pass
class HalfSaved(clue_ft.Method):
    def state_dict(self): return {}
class Unsavable(clue_ft.Method):
    def state_dict(self): return {"lock": threading.Lock()}
    def load_state_dict(self, state_dict): pass
class NoExamples(clue_ft.Method):
    def transform(self, examples, random): pass
class Shifting(clue_ft.Method):
    def transform(self, examples, random): return [e._replace(text="的" + e.text) for e in examples]
class NoLogits(clue_ft.Method):
    def compute_loss(self, inner, batch, state): return inner(batch)[0]
class Crashing(clue_ft.Method):
    def __init__(self): len(5)

class Bare(clue_ft.Head): pass
class Unsummed(clue_ft.ClassificationHead):
    def loss(self, logits, batch): return cross_entropy(logits, batch["targets"], reduction="none")
class NoEncoder(clue_ft.ClassificationHead):
    def build(self, backbone): return torch.nn.Linear(2, 2)
class Labels(clue_ft.ClassificationHead):
    def predict(self, model, batch): return self.logits(model, batch).argmax(1)
"""

BEFORE_TRAINING = {
    "loss._target_=absent.loss": "loss._target_=absent.loss: there is no module 'absent' in the working directory",
    "loss._target_=wrong.los": "wrong has no 'los'. Did you mean loss?",
    "loss._target_=wrong.py": "Write module.name",
    "loss._target_=wrong:loss": "Write module.name",
    "loss._target_=wrong.NUMBER": "expected a class or a function, got int",
    "loss=focal": "loss._target_=my_ideas.name",
    "loss.gamma=2": "loss.gamma is set, but not loss._target_",
    "loss._target_=wrong.loss loss.gama=2": "There is no key 'loss.gama'",
    "loss._target_=wrong.one_argument": "loss: wrong.one_argument is called with (logits, targets)",
    "optimizer._target_=torch.optim.SGD optimizer.lr=1": "Set train.lr instead",
    "optimizer._target_=torch.optim.SGD optimizer.moment=1": "There is no key 'optimizer.moment'",
    "metrics.m._target_=wrong.several": "metrics.m: expected one number, got dict",
    "metrics.m._target_=wrong.one_argument": "is called with (predictions, references)",
    "metrics.accuracy._target_=wrong.nothing": "metrics.accuracy",
    "task.metric=macro_f": "Did you mean macro_f1?",
    "head.module._target_=wrong.NoMask": "head.module: wrong.NoMask is called with (hidden, mask)",
    "head.module._target_=wrong.NoSizes": "is called with (hidden_size, num_labels)",
    "head.module._target_=wrong.Unpooled": "head.module: expected logits of shape [batch, num_labels] = [1, 15]",
    "head.module._target_=wrong.Unpooled head.pooling=max": "leave head.pooling out",
    "head._target_=wrong.Plain": "head: expected an instance of a subclass of clue_ft.Head",
    "head._target_=wrong.Bare": "head: expected wrong.Bare to define build, encode, scores",
    "head._target_=wrong.NoEncoder": "head.build: expected a model that contains",
    "head._target_=wrong.Labels": "head.predict: expected a list of 1 NumPy arrays",
    "head._target_=examples.crf.CRFHead": "cannot do tnews",
    "methods._target_=wrong.Idle": "methods.NAME._target_",
    "methods.m._target_=wrong.Plain": "methods.m: expected an instance of a subclass of clue_ft.Method",
    "methods.m._target_=wrong.Idle": "methods.m overrides no hook",
    "methods.m._target_=wrong.Misspelt": "Did you mean after_step?",
    "methods.m._target_=wrong.NoState": "methods.m: wrong.NoState.after_step is called with (state)",
    "methods.m._target_=wrong.HalfSaved": "expected both state_dict and load_state_dict",
    "train.schedule=cosin": "Did you mean cosine?",
    "train.class_weights=[1,2]": "15",
    "head.pooling=average": "head.pooling",
}
AT_THE_FIRST_UPDATE = {
    "loss._target_=wrong.per_class": "loss: expected a tensor with one loss for each row, of shape [8]",
    "loss._target_=wrong.detached": "loss: expected a tensor with a gradient",
    "optimizer._target_=wrong.nothing": "optimizer: expected a torch.optim.Optimizer, got None",
    "schedule._target_=wrong.negative": "schedule: expected a share of train.lr",
    "head._target_=wrong.Unsummed": "head.loss: expected the loss as a scalar tensor",
    "methods.m._target_=wrong.Unsavable": "methods.m.state_dict",
    "methods.m._target_=wrong.NoExamples": "methods.m.transform: expected a list of one or more TextExample, got None",
    "methods.m._target_=wrong.NoLogits": "methods.m.compute_loss: expected the pair (loss, logits)",
    "task=cluener methods.m._target_=wrong.Shifting": "its offsets no longer fit",
    "train.freeze=9": "the model has 2 layers",
}


@pytest.fixture(autouse=True)
def _wrong(module):
    module("wrong", WRONG)


@pytest.mark.parametrize(
    ("words", "message"), (BEFORE_TRAINING | AT_THE_FIRST_UPDATE).items(), ids=lambda text: text[:45]
)
def test_the_message_names_the_key_and_what_was_expected(refusal, tiny, words, message):
    found = refusal(*([] if "task=" in words else ["task=tnews"]), *tiny, *words.split())
    assert message in found
    assert found.count("\n") == 1
    assert not any(file.read_bytes() for file in Path().glob("outputs/*/metrics.jsonl"))
    assert words not in BEFORE_TRAINING or not Path("outputs").exists()


@pytest.mark.parametrize(
    ("word", "error", "file"),
    [
        ("loss._target_=wrong.crashing", TypeError, "wrong.py"),
        ("methods.m._target_=wrong.Crashing", TypeError, "wrong.py"),
        ("loss._target_=needy.loss", ModuleNotFoundError, "needy.py"),
    ],
)
def test_a_fault_in_the_users_code_keeps_its_traceback(cli, tiny, module, word, error, file):
    module("needy", "import a_package_that_is_absent")
    with pytest.raises(error) as caught:
        cli("task=tnews", *tiny, word)
    assert caught.traceback[-1].path.name == file


def test_mistakes_in_python(finetune):
    for arguments, message in [
        ({"methods": [clue_ft.Method()]}, "methods: expected a dict from names to plug-ins"),
        ({"metrics": len}, "metrics: expected a dict"),
        ({"train__schedule": len}, "takes no function or class"),
        ({"loss": lambda logits: 0}, "is called with (logits, targets)"),
        ({"head__module": object()}, "head.module: expected a class or a function"),
    ]:
        with pytest.raises(clue_ft.UserError, match=re.escape(message)):
            finetune("tnews", **arguments)
