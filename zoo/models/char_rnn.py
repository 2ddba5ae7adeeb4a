"""A recurrent model of text, one character at a time."""

from typing import Literal

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.models.sizes import Layers, Width

State = tuple[Tensor, ...]


class CharRNN(nn.Module):
    """An embedding, stacked recurrent layers and a linear layer, with dropout between them."""

    def __init__(
        self,
        vocabulary_size: int = 65,
        cell: Literal["lstm", "gru", "rnn"] = "lstm",
        embedding: Width = 64,
        hidden: Width = 256,
        layers: Layers = 2,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.cell = cell
        recurrent = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}[cell]
        self.embedding = nn.Embedding(vocabulary_size, embedding)
        between = dropout if layers > 1 else 0.0
        self.rnn = recurrent(embedding, hidden, layers, batch_first=True, dropout=between)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden, vocabulary_size)

    def initial_state(self, sequences: int) -> State:
        """Zeros, each of shape (sequences, layers, hidden)."""
        shape = (sequences, self.rnn.num_layers, self.rnn.hidden_size)
        parts = 2 if self.cell == "lstm" else 1
        return tuple(engine.zeros(shape, device=self.head.weight.device) for _ in range(parts))

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits of what follows each token, and the state after the last.

        Every tensor has the sequences first, so that a batch and its state can be split alike.
        """
        start = tuple(part.transpose(0, 1) for part in state)
        is_lstm = self.cell == "lstm"
        outputs, end = self.rnn(self.embedding(tokens), start if is_lstm else start[0])
        logits = self.head(self.dropout(outputs))
        return logits, tuple(part.transpose(0, 1) for part in (end if is_lstm else (end,)))
