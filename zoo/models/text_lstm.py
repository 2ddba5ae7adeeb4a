"""A classifier of texts."""

from zoo.engine import Tensor, nn
from zoo.models.sizes import Layers, Width


class TextLSTM(nn.Module):
    """Word embeddings, an LSTM, and the largest value that each of its outputs reaches.

    The maximum gives every word a short path to the loss, which the last state does not.
    """

    def __init__(
        self,
        vocabulary_size: int = 20_000,
        classes: int = 2,
        embedding: Width = 64,
        hidden: Width = 64,
        layers: Layers = 1,
        bidirectional: bool = True,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, embedding)
        # A rare word gets too few updates to outgrow the default deviation of 1.
        nn.init.normal_(self.embedding.weight, std=0.05)
        between = dropout if layers > 1 else 0.0
        self.rnn = nn.LSTM(
            embedding,
            hidden,
            layers,
            batch_first=True,
            dropout=between,
            bidirectional=bidirectional,
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden * (2 if bidirectional else 1), classes)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """`tokens` is (texts, words), and holds anything past each text's length."""
        outputs, _ = self.rnn(self.dropout(self.embedding(tokens)), lengths=lengths)
        # Outputs past the end are 0, so with a floor of 0 the padding cannot matter.
        logits: Tensor = self.head(self.dropout(outputs.amax(1).relu()))
        return logits
