"""The typed schema that conf/ fills. The text under each key is its entry in docs/keys.md.

A run's name hashes the settings that differ from the defaults here, so a new key leaves old runs' names alone.
For the same reason a default here must never change: set another value in conf/ instead.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from omegaconf import MISSING

from clue_ft.utils.errors import UserError, unknown

SELECTIONS = ("best", "ensemble", "weighted", "final")
PATH_KEYS = (
    "output_dir",
    "data.dir",
    "data.train_file",
    "data.dev_file",
    "data.test_file",
    "data.test_public_file",
    "data.unlabeled_file",
    "model.path",
    "model.tokenizer",
    "train.teacher",
    "submit.output",
)
LIST_KEYS = (
    "task.labels",
    "head.words",
    "model.add_tokens",
    "data.columns.options",
    "data.columns.labels",
    "data.columns.ignore",
    "data.train_file",
    "train.class_weights",
    "train.auxiliary",
    "train.transfer",
)
TARGET = "_target_"  # the key that names a plug-in
SINGLE_PLUGINS = ("loss", "optimizer", "schedule")
NAMED_PLUGINS = ("metrics", "methods")  # any number of each
AUTO = "auto"  # the reader, metric and head of a task that is known only from its training file
READER = "task.reader"  # the key of a reader among the plug-ins
WRITE_A_READER = f"name a function that reads the file in {READER}.{TARGET}"  # ends the refusal of an odd layout
UNLABELED = "unlabeled"  # the split of texts without labels, and its name among the tasks of joint training
FIRST_RULES = 1  # the `data.rules` of a saved config that names none
LATEST_RULES = 2


@dataclass
class Source:
    """Where a task's data is published."""

    archive: str = ""
    """The name of the official zip, without `.zip`, or of the folder. Empty for your own data."""
    folder: str | None = None
    """This task's folder, where an archive holds several tasks."""
    sha256: str | None = None
    """The zip's checksum, if it can be downloaded."""
    origin: str | None = None
    """Where to get data that cannot be downloaded."""
    mirror_md5: str | None = None
    """The checksum of PaddleNLP's mirror of the zip, where it is published."""
    hub_config: str | None = None
    """The subset of the Hugging Face Hub's `clue/clue` to download if the zip is unavailable."""


@dataclass
class TestSet:
    """An official test file, and enough facts to know it again without having it."""

    versions: list[str] = MISSING
    file: str = MISSING
    submission: str = MISSING
    rows: int | None = None
    fingerprint: str | None = None
    ids: str | None = None  # digest of the ids: in file order for rows, sorted for keys
    first_id: str | None = None  # the lowest
    groups: int | None = None  # lines of the file, for ChID, whose rows and fingerprint are not published


class _InMemory:
    """Room for an object that goes with a config in this process, and is never saved, pickled or hashed with it."""

    __slots__ = ("_loaded",)

    @property
    def loaded(self) -> Any:
        return getattr(self, "_loaded", None)

    @loaded.setter
    def loaded(self, value: Any) -> None:
        self._loaded = value

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


@dataclass
class ReaderPlugin(_InMemory):
    """Where a saved config keeps `task.reader._target_`, so that `task.reader` still names the type of example."""

    section: dict[str, Any] = field(default_factory=dict)
    """Set automatically, from `task.reader._target_` and its arguments."""
    splits: list[str] = field(default_factory=list)
    """Set automatically: the splits whose files your reader reads."""
    code: str | None = None
    """Set automatically: a hash of your reader's code."""


@dataclass
class TaskConfig:
    """A task is one file of conf/task/. Most users set only `task.name`, `task.labels` and `task.metric`."""

    name: str = MISSING
    """Names the task in run folders and reports. Set it for your own data: `task.name=reviews`."""
    benchmark: str = "clue"
    """The benchmark that the task belongs to."""
    source: Source = field(default_factory=Source)
    train: list[str] = field(default_factory=list)
    """File names of the training set."""
    dev: list[str] = field(default_factory=list)
    """File names of the dev set. Without any, a part of train is held out."""
    test_public: list[str] = field(default_factory=list)
    """File names of a test set whose labels are published."""
    splits: dict[str, str] = field(default_factory=dict)
    """For each value of `data.split`, the text that replaces `{split}` in the file names."""
    rows: dict[str, int] = field(default_factory=dict)
    """Official numbers of labelled examples, under `train`, `dev` or `dev_SPLIT`."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Hashes of the official sets' texts and answers, under `train`, `dev` or `dev_SPLIT`. Keys such as `hub_train`
    are for the Hugging Face Hub's copy, which differs in white space."""
    dev_in_train: int = 0
    """How many official dev examples also occur in the official training set."""
    grouped_by: str | None = None
    """Grouped splitting, by `text` or `pair`. Examples that share that text, such as the hypotheses of one premise,
    are never split between train and dev."""
    tests: list[TestSet] = field(default_factory=list)
    """The official test files, with their submission names and fingerprints."""
    reader: Any = MISSING
    """The file layout: `texts`, `keywords`, `coreference`, `squad`, `choices`, `blanks`, `one_blank` or `tagged`. For
    any other format, name your own function in `task.reader._target_`, with its arguments beside it."""
    reader_plugin: ReaderPlugin = field(default_factory=ReaderPlugin)
    fields: dict[str, list[str]] = field(default_factory=dict)
    """The column names to look for, for `text`, `label` and the other keys of `data.columns`."""
    slices: dict[str, str] = field(default_factory=dict)
    """Fields that the analysis slices dev by, such as OCNLI's genre."""
    text_names: list[str] = field(default_factory=list)
    """What the analysis calls the two texts of a pair, such as `[premise,hypothesis]`."""
    layout: str | None = None
    """The layout of a file with one example on each line and no delimiter: `fasttext`, `text_label`, `label_text`,
    `words` or `word_tag`. By default it is guessed."""
    unused_columns: dict[str, str] = field(default_factory=dict)
    """Set automatically: the training file's unused columns, with what each holds."""
    labels: list[str] = field(default_factory=list)
    """The classes, in the order of the logits."""
    answer: str = "label"
    """The answer type: `label`, `labels`, `option`, `blank`, `text`, `number` or `mentions`."""
    answer_key: str = "label"
    """The field that holds the answer in a submission's row."""
    text_ids: bool = False
    """Whether a submission writes its ids in quotes."""
    typed_as: str | None = None
    """How your file writes its answers. For labels: `json` (numbers or booleans) or `multi_hot`. For options: `letter`,
    `number` (from 1) or `text`. For the end offset of an entity: `inclusive` or `exclusive`. Guessed by default."""
    offsets: str | None = None
    """The unit of entity offsets: `characters`, or `utf16`, in which an emoji counts as two. `characters_lf` and
    `utf16_lf` also count CR LF as one. By default it is inferred, and an ambiguous file is refused."""
    separator: str | None = None
    """The separator between the labels in a multi-label cell. By default it is guessed."""
    unanswerable: bool | None = None
    """Whether a question may have no answer, as in SQuAD 2.0. By default, true if your training file has such
    questions."""
    metric: str = "accuracy"
    """The dev metric that selects checkpoints and runs: a built-in one, one of `metrics`, or an `evaluate` metric.
    Higher is better."""
    baselines: list[str] = field(default_factory=list)
    """Baseline taggers to score on dev beside the model: `dictionary`, `jieba`."""
    heads: dict[str, Any] = field(default_factory=dict)
    """For each head, its settings for this task."""
    stale_names: list[str] = field(default_factory=list)
    """Former submission names, which `check` reports."""
    published: dict[str, float] = field(default_factory=dict)
    """Published dev scores, by model."""
    published_source: str = ""
    """Where those scores come from."""

    def test_set(self, version: str) -> TestSet:
        for test in self.tests:
            if version in test.versions:
                return test
        raise unknown(f"{self.name} test version", version, [v for test in self.tests for v in test.versions])

    def without_plugin(self) -> "TaskConfig":
        """The task as its built-in layout reads it."""
        return replace(self, reader_plugin=ReaderPlugin())

    def with_columns(self, columns: "Columns") -> "TaskConfig":
        given = {role: own if isinstance(own, list) else [own] for role, own in asdict(columns).items() if own}
        return replace(self, fields=self.fields | given)

    def split_name(self, asked: str | None) -> str | None:
        """Which of its several training sets is meant, by default the first."""
        if asked is not None and not self.splits:
            raise UserError(f"{self.name} has one training set, so leave data.split out.")
        if asked is not None and asked not in self.splits:
            raise unknown("data.split", asked, self.splits)
        return asked or next(iter(self.splits), None)

    def files(self, part: str, split: str | None = None) -> list[str]:
        """The names of the files of train, dev or test_public."""
        filler = self.splits.get(self.split_name(split) or "", "")
        return [name.replace("{split}", filler) for name in getattr(self, part)]


@dataclass
class ModelConfig:
    """The pretrained encoder or decoder. `model=NAME` picks a file of conf/model/."""

    name: str = MISSING
    """Names the model in run folders and reports."""
    path: str = MISSING
    """A Hugging Face Hub id, a checkpoint's folder, or a finished run."""
    revision: str | None = None
    """A branch, tag or commit on the Hub."""
    tokenizer: str | None = None
    """A Hub id or a folder to take the tokenizer from, for a checkpoint that was saved without one."""
    lower_case: bool | None = None
    """Lower-case the text for a WordPiece vocabulary. By default, on if the vocabulary has no capitals."""
    words: bool | None = None
    """Segment the text with jieba, for a vocabulary of words such as WoBERT's."""
    add_tokens: list[str] | None = None
    """New vocabulary, such as `[花呗,借呗]`. Each new embedding starts as the mean of its subwords' embeddings."""
    num_layers: int | None = None
    """Keep only the first N layers."""
    dropout: float | None = None
    """Set every dropout rate of the model."""
    type: str | None = None
    """The architecture, such as `bert`, for a checkpoint whose config.json names the wrong one."""
    trust_remote_code: bool = False
    """Let the checkpoint, or a teacher's run, import its own Python code."""
    as_is: bool = False
    """Load a checkpoint even if its vocabulary, config and weights do not seem to match."""


@dataclass
class Columns:
    """Which column of a table, or field of a record, holds what. A number counts columns from 1."""

    id: str | None = None
    """The column of the ids."""
    text: str | None = None
    """The column of the text, or of a pair's first text."""
    pair: str | None = None
    """The column of a pair's second text."""
    label: str | None = None
    """The column of the gold answer."""
    labels: list[str] | None = None
    """For multi-label: a column of 0 and 1 for each label."""
    context: str | None = None
    """The column of a question's passage."""
    question: str | None = None
    """The column of the question."""
    options: list[str] | None = None
    """The column that lists the options, or one column for each."""
    ignore: list[str] | None = None
    """Columns of text that the model is not meant to see."""


@dataclass
class DataConfig:
    """Where the examples come from, and how many are used."""

    dir: str | None = None
    """The folder of official zips or unpacked tasks. By default `$CLUE_DATA_DIR`, else the user's cache."""
    train_file: Any = None
    """A file to use as the training set, or several as one set: `[a.json,b.json]`."""
    dev_file: str | None = None
    """A file to use as the dev (validation) set."""
    test_file: str | None = None
    """A file to predict as the test set."""
    test_public_file: str | None = None
    """A labelled test set, scored once after training."""
    unlabeled_file: str | None = None
    """Texts without labels, in any layout that `predict` reads. `train.tapt` and `train.teacher` learn from them."""
    encoding: str | None = None
    """The text encoding, such as `gbk` or `big5hkscs`. By default it is detected. This key and the next four apply to
    the `data.*_file` files, or if there are none, to the files in `data.dir`."""
    header: bool | None = None
    """Whether tables have a header row. By default it is guessed."""
    delimiter: str | None = None
    """The delimiter between cells, such as `tab` or `_!_`. By default it is guessed."""
    quotes: bool | None = None
    """`true` for CSV quoting, and `false` if quotation marks are plain text. By default it is guessed."""
    sheet: str | None = None
    """The sheet to read in a workbook that has several tables, or `all` to read them as one."""
    rules: int = FIRST_RULES
    """The version of the rules for reading and splitting files. New runs use 2, which conf/config.yaml sets. Set 1
    only to reuse a run of version 0.1.0, with the same dev set."""
    columns: Columns = field(default_factory=Columns)
    split: str | None = None
    """Which of FewCLUE's training sets: `0` (the default) to `4`, or `all`."""
    holdout: float = 0.1
    """The share of train that is held out as dev, if there is no dev set."""
    reserve: float = 0.0
    """The share of dev that has no part in choosing the checkpoint. Nor then do dev examples that occur in train. A
    search with `tune.budget` reserves 0.33 unless this is set, and scores its result on that."""
    folds: int | None = None
    """K-fold cross-validation: cut train into this many parts, of which `data.fold` is dev."""
    fold: int | None = None
    """The fold to use as dev, counting from 0. Without it the command line runs every fold."""
    train_on_dev: bool = False
    """Train on train and dev together, for a final submission. The recipe is first trained without dev, to find the
    best step, and this run stops at the same share of its schedule. It has no dev score."""
    test_version: str = "1.1"
    """CLUE's test sets: `1.1` or `1.0`."""
    max_length: int = 128
    """The maximum sequence length in tokens. It is capped at the model's own maximum."""
    to_simplified: bool = False
    """Convert Traditional Chinese to Simplified before tokenizing."""
    limit_train: int | None = None
    """Use a sample of this many training examples, the same for every seed. 0 skips training."""
    limit_dev: int | None = None
    """The same for dev. With 0 there is no dev score, and the last weights are kept."""
    limit_test: int | None = None
    """The same for test."""
    limit_test_public: int | None = None
    """The same for `test_public`. By default it follows `data.limit_test`."""
    limit_unlabeled: int | None = None
    """The same for `data.unlabeled_file`."""

    def own_files(self, split: str) -> list[str]:
        named = getattr(self, f"{split}_file") or []
        return named if isinstance(named, list) else [named]


@dataclass
class TrainConfig:
    """The training recipe. Each task sets its own epochs, learning rate and batch size."""

    epochs: float = 3
    """Passes over the training set. It may be a fraction, and 0 scores the model untrained."""
    max_steps: int | None = None
    """Train for this many updates, in place of `train.epochs`."""
    stop_at: float | None = None
    """Stop after this share of the updates, without shortening the learning-rate schedule. With `data.train_on_dev`,
    the default is the share at which the same recipe scored best on dev."""
    lr: float = 3e-5
    """The peak learning rate."""
    head_lr: float | None = None
    """The peak learning rate of newly initialized weights, such as a new classifier or CRF. By
    default `train.lr`."""
    schedule: str = "linear"
    """The learning-rate schedule: `linear`, `cosine`, `cosine_with_restarts`, `polynomial`, `inverse_sqrt`,
    `constant_with_warmup`, or `constant`, which has no warm-up."""
    batch_size: int = 32
    """The effective batch size, over all processes. For spans and tagging, each window of a long text counts as one
    example."""
    warmup: float = 0.1
    """The share of the updates over which the learning rate rises to its peak."""
    weight_decay: float = 0.01
    """Weight decay. Biases and norms get none."""
    adam_epsilon: float = 1e-8
    """AdamW's epsilon."""
    bias_correction: bool = True
    """AdamW's bias correction. `false` gives the original BERT optimizer, whose early steps are several times larger.
    Use it, with `train.adam_epsilon=1e-6`, for rates published with TensorFlow baselines."""
    max_grad_norm: float = 1.0
    """Clip the gradient to this norm. 0 turns clipping off."""
    precision: str = "auto"
    """Mixed precision: `fp32`, `bf16` or `fp16`. `auto` is bf16 on a CPU or GPU that has instructions for it, and else
    fp32 on a CPU and fp16 on a GPU."""
    unpad: bool = True
    """Use the padding-free path, where the model's family has one."""
    compile: bool = False
    """Compile the layers with `torch.compile`."""
    cuda_graphs: bool = False
    """Replay the layers' training passes as CUDA graphs. Experimental: it has not been run on a GPU."""
    activation_checkpointing: bool = False
    """Gradient checkpointing: recompute activations in the backward pass, to save memory."""
    eval_every: int | None = None
    """Evaluate on dev every N updates, and after the last. By default, after each epoch."""
    min_evaluations: int = 1
    """The minimum number of evaluations in a run, approximately, even if it has fewer epochs. `train.eval_every`
    overrides it."""
    patience: int | None = None
    """Early stopping: stop after this many evaluations without a better score."""
    max_tokens: int | None = None
    """Gradient accumulation: split a batch into micro-batches of at most this many tokens. The effective batch size is
    unchanged. By default 16384 on an NVIDIA GPU, and else 2048."""
    micro_batch_size: int | None = None
    """The number of examples in a forward pass, in place of `train.max_tokens`. Without it, a loss that couples
    examples, such as a contrastive loss, gets the whole batch in one pass."""
    processes: int | None = None
    """Processes for data-parallel training. Each takes a free GPU. By default one, or under Slurm one for each GPU of
    the job."""
    shard: bool = False
    """Shard weights, gradients and optimizer state over the processes (FSDP2), for a model too large for one GPU."""
    log_every: int = 10
    """Log the loss every N updates."""
    save_minutes: float = 3.0
    """Save a checkpoint to resume from this often, but spend no more than a tenth of the time on that."""
    save_every: int | None = None
    """Save one every N updates instead."""
    freeze: int | None = None
    """Freeze the embeddings and the first N layers. 0 freezes the embeddings alone."""
    class_weights: Any = None
    """Weight each example's loss by its class: `balanced`, or a list in the order of `task.labels`."""
    layer_decay: float = 1.0
    """Layer-wise learning-rate decay: each layer's rate is this share of the rate above it."""
    label_smoothing: float = 0.0
    """Label smoothing: the share of each target that is spread over all candidates."""
    fgm: float = 0.0
    """Adversarial training (FGM). The value is ε, the L2 norm of the perturbation of each sequence's word
    embeddings."""
    rdrop: float = 0.0
    """R-Drop. The value is α, the weight of the KL divergence between two passes with different dropout."""
    ema: float = 0.0
    """Evaluate and keep an exponential moving average of the weights, with this decay."""
    lora: int = 0
    """Train LoRA adapters of this rank, in place of the encoder's weights."""
    teacher: str | None = None
    """Knowledge distillation from this run, or from the ensemble of the runs in this folder."""
    teacher_weight: float = 0.5
    """The teacher's share of the loss."""
    temperature: float = 2.0
    """The softmax temperature for distillation."""
    tapt: float = 0.0
    """Task-adaptive pretraining: first train the masked LM on the training text for this many epochs."""
    tapt_lr: float = 1e-4
    """The learning rate of that pretraining."""
    transfer: Any = None
    """Intermediate-task transfer: first train on this task, or jointly on these: `[cmnli,afqmc,tnews]`."""
    auxiliary: Any = None
    """Multi-task learning: train these tasks jointly with the run's own, on one encoder: `[cmnli,afqmc]`."""
    task_temperature: float = 1.0
    """In joint training, tasks are drawn in proportion to their size to the power of 1/T. A higher T evens them out."""
    task_weights: dict[str, float] = field(default_factory=dict)
    """In joint training, the weight of each task's loss, such as `{cmnli:0.5}`. By default 1."""

    @property
    def first_tasks(self) -> list[str]:
        """The tasks of `transfer`."""
        return [self.transfer] if isinstance(self.transfer, str) else self.transfer or []


@dataclass
class TrackerConfig:
    """Experiment tracking. Choose it with `tracker=wandb` or `tracker=tensorboard`."""

    name: str = "none"
    """`none`, `wandb` or `tensorboard`."""
    project: str | None = None
    """The wandb project. By default `$WANDB_PROJECT`, else `clue_ft`."""
    group: str | None = None
    """The wandb group. A sweep or a search makes its own."""


@dataclass
class SubmitConfig:
    """If `submit.board` is set, the command ends by packing its runs into a zip for that leaderboard."""

    board: str | None = None
    """The leaderboard, such as `clue1.1`."""
    output: str | None = None
    """The zip. By default `submit.zip` in `output_dir`."""
    unofficial: bool = False
    """Accept predictions made on limited or other test files."""
    select: str = "best"
    """Which runs to pack, as in `clue-ft submit --select`: `best`, `ensemble`, `weighted` or `final`."""


@dataclass
class SweepConfig:
    """Sweeps over several runs."""

    keep_weights: int | None = None
    """Keep `model/` only for the N best runs of each task and dev set."""
    jobs_per_gpu: Any = 1
    """The runs that share a GPU, in a sweep or in `tune`: a number, or `auto` for as many as its memory holds."""
    grid: dict[str, Any] = field(default_factory=dict)
    """In an experiment file: for each task, the keys and values to sweep for that task alone."""


@dataclass
class TuneConfig:
    """Hyperparameter search with `clue-ft tune`."""

    trials: int = 20
    """The number of trials, pruned ones included, over all workers. Raise it to continue a search."""
    budget: str | None = None
    """A time limit in place of `tune.trials`, such as `90m` or `8h`. It is wall time, summed over restarts."""
    ideas: dict[str, Any] = field(default_factory=dict)
    """What a search with a budget may try besides seeds, encoders and rates. Set one to `null` to leave it out."""
    space: dict[str, Any] = field(default_factory=dict)
    """The search space: keys, with values in Hydra's sweep syntax."""
    prune: bool = True
    """Stop a trial whose dev score falls below the median."""
    storage: str | None = None
    """A database URL, such as `postgresql://user@host/name`. By default `tune.db` in `output_dir`."""
    name: str | None = None
    """The name of the search (Optuna's study name). By default a hash of the settings, space, data and checkpoint."""


@dataclass
class Config:
    task: TaskConfig = field(default_factory=TaskConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    head: dict[str, Any] = field(default_factory=dict)
    """`head=NAME` picks a file of conf/head/, in place of the task's. `head._target_` names your own head."""
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    tracker: TrackerConfig = field(default_factory=TrackerConfig)
    submit: SubmitConfig = field(default_factory=SubmitConfig)
    sweep: SweepConfig = field(default_factory=SweepConfig)
    tune: TuneConfig = field(default_factory=TuneConfig)
    loss: dict[str, Any] = field(default_factory=dict)
    """Your own loss: `loss._target_`, with its arguments beside it."""
    optimizer: dict[str, Any] = field(default_factory=dict)
    """An optimizer in place of AdamW: `optimizer._target_`, with its arguments beside it."""
    schedule: dict[str, Any] = field(default_factory=dict)
    """Your own learning-rate schedule: `schedule._target_`, with its arguments beside it."""
    metrics: dict[str, Any] = field(default_factory=dict)
    """Your own dev metrics: `metrics.NAME._target_`."""
    methods: dict[str, Any] = field(default_factory=dict)
    """Your own augmentation, regularizers and callbacks: `methods.NAME._target_`."""
    variant: str | None = None
    """A label for one condition of an experiment. It is part of the run's name, and gets its own row in reports."""
    per_task: dict[str, Any] = field(default_factory=dict)
    """Settings for one task of a sweep, a first stage or an auxiliary task, as in `per_task.csl.train.lr=1e-5`. They
    override all others."""
    seed: int = 42
    """Seeds the new head's weights, the order of the examples, and dropout."""
    output_dir: str = "outputs"
    """The folder that holds the run folders."""
    if_stale: str = "stop"
    """What to do with a run that may be stale, as after an edit to clue_ft or to an unfinished run's plug-in settings:
    `stop`, `retrain` beside the old run, or `keep` the old run."""


@dataclass
class Board:
    name: str = MISSING
    test_version: str = MISSING
    tasks: list[str] = MISSING
    optional: list[str] = field(default_factory=list)  # accepted in a zip, left out of the mean
    splits: list[str] = field(default_factory=list)  # it takes a file for each of these values of data.split
    by_split: str | None = None  # the board that takes the same tasks in that way
    untrained: bool = False  # it takes zero-shot predictions only
    note: str | None = None
    outside_data: str | None = None  # its rule, which is shown beside runs that have learnt from other tasks


@dataclass
class PublishedRow:
    model: str = MISSING
    split: str = MISSING
    source: str = MISSING
    scores: dict[str, float] = MISSING  # by task
    boards: dict[str, float] = field(default_factory=dict)  # a mean that was published for a whole board


@dataclass
class Published:
    rows: list[PublishedRow] = MISSING
