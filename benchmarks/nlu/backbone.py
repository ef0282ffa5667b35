"""RoBERTa from transformers, mean-pooled."""

import torch
from torch import Tensor, nn

from benchmarks.common.encoders import TINY
from benchmarks.core import extras

# RoBERTa's special tokens, which the tiny encoder's bytes follow.
_START, _PAD, _END, _FIRST_BYTE = 0, 1, 2, 3


def tokenise(name: str, texts: list[str], length: int) -> tuple[Tensor, Tensor]:
    """Token ids (texts, length), cut or padded, and each text's number of tokens."""
    if name == TINY:
        rows = [
            [_START, *(_FIRST_BYTE + byte for byte in text.encode()[: length - 2]), _END]
            for text in texts
        ]
        padding = _PAD
    else:
        tokeniser = extras.load("text").AutoTokenizer.from_pretrained(name)
        rows = tokeniser(texts, truncation=True, max_length=length)["input_ids"]
        padding = tokeniser.pad_token_id
    ids = torch.tensor([row + [padding] * (length - len(row)) for row in rows], dtype=torch.int32)
    return ids, torch.tensor([len(row) for row in rows])


class TextEncoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        transformers = extras.load("text")
        transformers.logging.set_verbosity_error()  # the unused language-model head is no news
        transformers.logging.disable_progress_bar()
        if name == TINY:
            config = transformers.RobertaConfig(
                vocab_size=_FIRST_BYTE + 256,
                hidden_size=16,
                num_hidden_layers=1,
                num_attention_heads=2,
                intermediate_size=32,
            )
            self.roberta = transformers.AutoModel.from_config(config)
        else:
            self.roberta = transformers.AutoModel.from_pretrained(name)
        self.roberta.pooler = None
        self.roberta.train()  # from_pretrained leaves dropout off
        self.width: int = self.roberta.config.hidden_size

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        ids = ids[:, : int(lengths.max())].long()  # padded per batch
        present = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
        states = self.roberta(input_ids=ids, attention_mask=present.long()).last_hidden_state
        return (states * present[..., None]).sum(dim=1) / lengths[:, None]
