"""Continue a text as it is generated.

The folder comes from Optimum, which needs an environment of its own:
optimum-cli export onnx --model distilbert/distilgpt2 --task text-generation-with-past gpt2

pip install "lonnx[text]"
python examples/generate.py gpt2 "The ferry leaves at dawn, and"
"""

import argparse

import lonnx

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("model", help="a folder, or a name on the Hugging Face hub")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
arguments = parser.parse_args()

model = lonnx.LanguageModel(arguments.model)
print(arguments.prompt, end="")
for piece in model.generate(arguments.prompt, max_new_tokens=arguments.tokens):
    print(piece, end="", flush=True)
print()
