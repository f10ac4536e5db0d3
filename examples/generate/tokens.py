"""Turn a question into token ids, or ids from standard input into text as they come."""

import argparse
import sys

from transformers import AutoTokenizer


def encode(folder: str, question: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
    chat = [{"role": "user", "content": question}]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    print(*ids, sep="\n")


def decode(folder: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
    ids: list[int] = []
    shown = 0
    for line in sys.stdin:
        ids.append(int(line))
        # A token may end in the middle of a character, which then waits for the next.
        text = tokenizer.decode(ids, skip_special_tokens=True).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = len(text)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("direction", choices=["encode", "decode"])
    parser.add_argument("folder", help="the exporter's, with the tokenizer's files")
    parser.add_argument("question", nargs="?", default="")
    args = parser.parse_args()
    if args.direction == "encode":
        encode(args.folder, args.question)
    else:
        decode(args.folder)


if __name__ == "__main__":
    main()
