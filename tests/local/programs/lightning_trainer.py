import os

import hang
import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def training_step(self, batch):
        hang.before_step(self.global_step + 1)
        return (self.layer(batch) - batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


saver = lightning.pytorch.callbacks.ModelCheckpoint(".", "saved", every_n_train_steps=20)
trainer = lightning.Trainer(
    max_steps=40,
    accelerator="cpu",
    strategy="ddp",
    num_nodes=2,
    devices=1,
    logger=False,
    callbacks=[saver],
)
batches = torch.utils.data.DataLoader(torch.randn(800, 8), batch_size=4)
trainer.fit(Model(), batches, ckpt_path="saved.ckpt" if os.path.exists("saved.ckpt") else None)
