"""Tiny random checkpoints, laid out like the real ones of each family."""

import io
import json
import shutil
import string

import sentencepiece
import tokenizers
import torch
import transformers

from clue_ft.heads.masked import PROBE
from tests.corpus import HANZI

SPECIALS = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LATIN = string.ascii_lowercase + string.digits
VOCABULARY = [*SPECIALS, *HANZI, *LATIN, *(f"##{one}" for one in LATIN), *string.punctuation, *"，。？；："]
WORDS = ["我们", "学习", "车站", "支持", "中国"]
SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
TEXT = [HANZI, HANZI[::-1], " ".join(LATIN), "，。？；：_[]<>/"]


def wordpiece(folder):
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    return {"vocab_size": len(VOCABULARY), "pad_token_id": 0}


def cased_wordpiece(folder):
    """As bert-base-chinese: told to keep capitals, with none in its vocabulary."""
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return wordpiece(folder)


def words(folder):
    """As RoFormer's and WoBERT's: a third of the vocabulary is words."""
    vocabulary = [*VOCABULARY, *WORDS, *(a + b for a in HANZI[10:20] for b in HANZI[20:29] if a + b not in WORDS)]
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
    return {"vocab_size": len(vocabulary), "pad_token_id": 0}


def _sentencepiece(file, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT), model_writer=model, vocab_size=300, hard_vocab_limit=False,
        character_coverage=1.0, minloglevel=2, **options,
    )  # fmt: skip
    file.write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).vocab_size()


def xlnet_pieces(folder):
    symbols = ["<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    return {"vocab_size": _sentencepiece(folder / "spiece.model", control_symbols=symbols), "pad_token_id": 5}


def xlmr_pieces(folder):
    return {"vocab_size": _sentencepiece(folder / "sentencepiece.bpe.model") + 2, "pad_token_id": 1}


def byte_pairs(folder):
    """As Qwen2's: byte-level, and adding no special tokens of its own."""
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator([*TEXT, *HANZI, *HANZI], vocab_size=500, special_tokens=["<pad>", "<end>", "<mask>"])
    stock = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(backend.to_str()),
        pad_token="<pad>",
        eos_token="<end>",
        mask_token="<mask>",
    )
    stock.save_pretrained(folder)
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 1)
    return {"vocab_size": len(stock), "pad_token_id": 0, **ids}


# family: model type, tokenizer, config, weight file
FAMILIES = {
    "bert": ("bert", cased_wordpiece, SIZE, "safetensors"),
    "roberta-wwm": ("bert", wordpiece, SIZE, "bin"),
    "ernie": ("ernie", wordpiece, SIZE | {"use_task_id": True, "type_vocab_size": 4}, "bin"),
    "electra": ("electra", wordpiece, SIZE | {"embedding_size": 8}, "bin"),
    "albert": ("albert", wordpiece, SIZE | {"embedding_size": 8}, "bin"),
    "xlnet": ("xlnet", xlnet_pieces, {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 32}, "bin"),
    "deberta": ("deberta-v2", wordpiece, SIZE | {"relative_attention": True, "conv_kernel_size": 3}, "half"),
    "modernbert": ("modernbert", byte_pairs, SIZE | {"local_attention": 8}, "safetensors"),
    "xlm-r": ("xlm-roberta", xlmr_pieces, SIZE | {"type_vocab_size": 1, "max_position_embeddings": 514}, "safetensors"),
}
WORD_FAMILIES = {
    "wobert": ("bert", words, SIZE, "bin"),
    "roformer": ("roformer", words, SIZE | {"embedding_size": 16}, "bin"),
}
UNPADDED = ["bert", "roberta-wwm", "ernie", "electra", "albert", "xlm-r"]


CAUSAL = SIZE | {"num_key_value_heads": 1, "tie_word_embeddings": True, "head_dim": 8}
DECODERS = {
    "qwen2": CAUSAL,
    "qwen3": CAUSAL,
    "llama": CAUSAL | {"tie_word_embeddings": False},
    "mistral": CAUSAL | {"sliding_window": 9},
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2},
    "bloom": {"hidden_size": 16, "n_layer": 2, "n_head": 2},  # whose attention cannot be replaced
}
CHAT = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>\n{% endfor %}<turn>assistant\n"


def build_decoder(family, folder):
    """In bf16, byte-level, and with no padding token, as many are published. Llama's tokenizer adds a BOS."""
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(
        [*TEXT, *HANZI, *HANZI, "entail " * 9], vocab_size=420, special_tokens=["<turn>", "<end>"]
    )
    if family == "llama":
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            "<turn> $A", "<turn> $A <turn> $B", [("<turn>", 0)]
        )
    stock = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(backend.to_str()), eos_token="<end>", chat_template=CHAT
    )
    stock.save_pretrained(folder)
    ids = {"vocab_size": len(stock) + 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, initializer_range=0.2, **DECODERS[family], **ids)
    network = transformers.AutoModelForCausalLM.from_config(config).bfloat16()
    network.generation_config.update(do_sample=True, repetition_penalty=5.0)
    network.save_pretrained(folder)
    return folder


def build(family, folder):
    if family in DECODERS:
        return build_decoder(family, folder)
    model_type, tokenizer, settings, weights = (FAMILIES | WORD_FAMILIES)[family]
    folder.mkdir(parents=True)
    # Weights this large make the outputs depend on the input, so that comparing them means something.
    config = transformers.AutoConfig.for_model(model_type, initializer_range=0.2, **settings, **tokenizer(folder))
    torch.manual_seed(0)
    pretraining = model_type in ("bert", "electra", "albert", "xlnet")
    network = (transformers.AutoModelForPreTraining if pretraining else transformers.AutoModelForMaskedLM).from_config(
        config
    )
    if weights == "bin":
        config.save_pretrained(folder)
        # Checkpoints converted from TensorFlow hold transposed views.
        state = {name: w.T.contiguous().T if w.ndim == 2 else w for name, w in network.state_dict().items()}
        torch.save(state, folder / "pytorch_model.bin")
    else:
        (network.half() if weights == "half" else network).save_pretrained(folder)
    return folder


def pretrain(source, folder):
    """A copy of a tiny BERT that has learnt to fill the blanks by which a masked-LM head is tried."""
    shutil.copytree(source, folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForPreTraining.from_pretrained(folder)
    places = [(text, at) for text in PROBE for at in range(len(text))]
    inputs = tokenizer([f"{text[:at]}[MASK]{text[at + 1 :]}" for text, at in places], padding=True, return_tensors="pt")
    masked = inputs.input_ids == tokenizer.mask_token_id
    labels = tokenizer([text for text, _ in places], padding=True, return_tensors="pt").input_ids[masked]
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(**inputs).prediction_logits[masked], labels).backward()
        optimizer.step()
    network.save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
