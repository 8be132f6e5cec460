"""`python -m benchmarks.stand_ins FOLDER`: inputs for timing that need neither the hub nor a corpus."""

from pathlib import Path
from typing import Annotated

import torch
import transformers
import typer

from benchmarks.cases import joined_sample
from slgan_mt.config import load_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.storage.model_folder import save_model
from slgan_mt.training.assembly import assemble

VOCABULARY = 21128  # bert-base-chinese's, whose other sizes are BertConfig's defaults


def main(
    folder: Path, encoder: Annotated[Path | None, typer.Option(help="FOLDER/encoder is written if left out.")] = None
) -> None:
    """Write `text.conll`, and in `untrained` a model to tag it with should training fail."""
    transformers.logging.disable_progress_bar()
    folder.mkdir(parents=True, exist_ok=True)
    sentences = [row["ws"] for row in joined_sample() if "ws" in row]
    blocks = ("".join(f"{character}\t{tag}\n" for character, tag in sentence) for sentence in sentences)
    (folder / "text.conll").write_text("\n".join(blocks), encoding="utf-8")
    encoder = encoder or _write_encoder(folder / "encoder", {character for each in sentences for character, _ in each})
    config = load_config(None, [f"encoder={encoder}", "gan.enabled=false"])
    model, spec, *_ = assemble(config, load_tasks(config)[0])
    save_model(folder / "untrained", spec, model.generator.state_dict())


def _write_encoder(folder: Path, characters: set[str]) -> Path:
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(characters)]
    pieces += [f"##{character}" for character in sorted(characters) if character.isascii()]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False, model_max_length=512).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=VOCABULARY)).save_pretrained(folder)
    return folder


if __name__ == "__main__":
    typer.run(main)
