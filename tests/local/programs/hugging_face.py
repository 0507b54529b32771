import hang
import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint


class Hang(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, **kwargs):
        hang.before_step(state.global_step + 1)


config = transformers.GPT2Config(vocab_size=64, n_positions=16, n_embd=16, n_layer=1, n_head=2)
texts = torch.randint(64, (800, 16), generator=torch.Generator().manual_seed(0))
arguments = transformers.TrainingArguments(
    ".", max_steps=40, save_steps=20, logging_steps=5, use_cpu=True, ddp_backend="gloo"
)
transformers.Trainer(
    transformers.GPT2LMHeadModel(config),
    arguments,
    train_dataset=[{"input_ids": text, "labels": text} for text in texts],
    callbacks=[Hang()],
).train(resume_from_checkpoint=get_last_checkpoint("."))
