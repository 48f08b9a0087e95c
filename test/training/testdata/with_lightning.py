import sys

import lightning
import torch
from report import report


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self):
        report(self.global_rank, self.layer.weight, self.device)


nodes, devices = map(int, sys.argv[1:])
trainer = lightning.Trainer(num_nodes=nodes, devices=devices, strategy="ddp", max_epochs=1, barebones=True)
trainer.fit(Line(), torch.utils.data.DataLoader(torch.rand(32, 4), batch_size=4))
