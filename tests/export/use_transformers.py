"""What BabyLM's pipeline and other tools do with a model folder, in a process without urchin. It saves what it sees."""

import copy
import sys

import numpy as np
import torch
import transformers

sys.modules.update(urchin=None, equinox=None)
folder, out, *texts = sys.argv[1:]
remote = {"trust_remote_code": True}
seen = {}

tokenizer = transformers.AutoProcessor.from_pretrained(folder, **remote)
right = tokenizer(texts, padding=True, return_tensors="pt")
left = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left", **remote)(
    texts, padding=True, return_tensors="pt"
)
seen["ids"] = right["input_ids"]
seen["ends"] = tokenizer(texts[0], return_offsets_mapping=True, return_tensors="pt")["offset_mapping"][0, :, 1]

model = transformers.AutoModelForCausalLM.from_pretrained(folder, **remote)
seen["logits"] = model(**right, token_type_ids=torch.zeros_like(right["input_ids"]))["logits"]
seen["generated"] = model.generate(**left, max_new_tokens=4, use_cache=True)[:, -4:]
seen["loss"] = model(right["input_ids"][:1], labels=right["input_ids"][:1]).loss
seen["loss"].backward()
seen |= {f"gradient {name}": parameter.grad for name, parameter in model.named_parameters()}
model.save_pretrained(f"{out}/saved")
tokenizer.save_pretrained(f"{out}/saved")


def nats(ids):
    ids = torch.tensor([ids])
    return torch.nn.functional.cross_entropy(model(ids).logits[0, :-1], ids[0, 1:], reduction="none")


own, start = tokenizer.encode(texts[0]), [tokenizer.bos_token_id]
seen["tool's start"], seen["only tool's start"] = nats(start + own), nats(start + own[1:])
seen["spelled ends"] = nats(tokenizer.encode(tokenizer.bos_token + texts[0] + tokenizer.eos_token))
seen["empty line"] = nats(tokenizer.encode("\n" + texts[0]))
seen["word alone"] = torch.tensor(tokenizer.encode(" dog", add_special_tokens=False))
collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
seen["labels"] = collate([tokenizer(text) for text in texts])["labels"]
seen["hidden"] = torch.cat(model(**right, output_hidden_states=True).hidden_states, -1)
seen["embedded"] = model.get_input_embeddings()(right["input_ids"])
only_line_ends = {"sequence_bias": [[own[:1], 100.0]], "max_new_tokens": 3}
(written,) = transformers.pipeline("text-generation", model, tokenizer=tokenizer)(texts[1], **only_line_ends)
seen["written"] = torch.tensor(list(written["generated_text"].encode()))

early = transformers.AutoModelForCausalLM.from_pretrained(folder, revision="chck_2M", **remote)
seen["early embedding"] = early.embedding

body = copy.deepcopy(transformers.AutoModel.from_pretrained(folder, **remote))(**left)
seen["left features"], seen["body has logits"] = body.last_hidden_state[:, -1], torch.tensor(hasattr(body, "logits"))

classifier = transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=3, **remote)
seen["left classes"], seen["right classes"] = classifier(**left).logits, classifier(**right).logits
before, losses = classifier.embedding.clone(), []
optimiser = torch.optim.AdamW(classifier.train().parameters(), 0.01, weight_decay=0)
for _ in range(5):
    losses.append(classifier(**left, labels=torch.tensor([2, 0])).loss)
    optimiser.zero_grad()
    losses[-1].backward()
    optimiser.step()
seen["losses"], seen["embedding moved"] = torch.stack(losses), (classifier.embedding != before).any()
classifier.save_pretrained(f"{out}/classifier")
again = transformers.AutoModelForSequenceClassification.from_pretrained(f"{out}/classifier", **remote)
seen["trained classes"], seen["reloaded classes"] = classifier.eval()(**left).logits, again(**left).logits

np.savez(f"{out}/seen.npz", **{name: tensor.detach().numpy() for name, tensor in seen.items()})
