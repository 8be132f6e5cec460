"""Tiny encoders, runs and batches."""

import string

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from slgan_mt.config import SAMPLE_CONFIG, load_config
from slgan_mt.corpus.sampling import draw_order
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.encoding.batch import Sequences, pack
from slgan_mt.encoding.examples import count_labelled
from slgan_mt.training.assembly import assemble

SAMPLE = SAMPLE_CONFIG.parent
SIZES = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48, "num_hidden_layers": 2}
EXACT = ["train.precision=fp32", "train.dropout=0", "gan.alpha=0"]
# The three tasks on forty sentences.
FEW = [
    f"tasks.{kind}.{key}"
    for kind in ("ws", "pos", "ner")
    for key in (f"kind={kind}", f"train={SAMPLE}/dev.conll", f"dev={SAMPLE}/test.conll", f"test={SAMPLE}/test.conll")
]


def draw_epoch(examples, temperature, seed, epoch):
    tasks = sorted({task for example in examples for task in example.targets})
    belongs = np.array([[task in example.targets for task in tasks] for example in examples])
    return [examples[index] for index in draw_order(belongs, temperature, seed, epoch)]


def write_encoder(folder, model_type="bert", **sizes):
    """Its vocabulary is the sample's characters and, as in bert-base-chinese, no capital letter or curly quote."""
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    text = "".join(line.split("\t")[0] for path in SAMPLE.glob("*.conll") for line in path.open(encoding="utf-8"))
    characters = sorted(
        set(text + string.printable + "서울杭州") - set(string.ascii_uppercase + string.whitespace + "“”")
    )
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    pieces = [
        *special.values(),
        "[MASK]",
        *characters,
        *(f"##{c}" for c in string.ascii_lowercase + string.digits + "울"),
    ]
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    torch.manual_seed(0)
    defaults = {"vocab_size": len(pieces), "max_position_embeddings": 128, "pad_token_id": 0} | SIZES
    model = AutoModel.from_config(AutoConfig.for_model(model_type, **defaults | sizes))
    for parameter in model.parameters():  # or biases and gains would be 0 and 1, and hide mistakes
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def tiny_settings(encoder):
    return [f"encoder={encoder}", "gan.layers=1", "gan.middle_size=24", "train.log_every=1"]


def tiny_run(encoder, *settings):
    """The sample's three tasks on a tiny encoder: its settings, model, spec and examples."""
    config = load_config(None, [*tiny_settings(encoder), *settings])
    model, spec, examples, _ = assemble(config, load_tasks(config)[0])
    return config, model, spec, examples.take(np.arange(len(examples)))


def training_batch(examples, spec, shape=None):
    return pack(examples, list(spec.tasks.values()), count_labelled(examples, len(spec.tasks)), shape)


def sequences(lengths, device):
    return Sequences(torch.tensor(np.cumsum([0, *lengths]), device=device), list(lengths), max(lengths))
