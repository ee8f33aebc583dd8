# Text packed into blocks of 512 GPT-2 tokens, for a language model. Point it at your own corpus:
#
#   shardline preprocess configs/packing.yaml --set 'source.splits.train=corpus/*.jsonl'
name: packing

source:
  splits:
    train: data/reviews/train/*.csv
  columns: [text]
  cuts: content

stages:
  - name: cut
    holdout: {key: text, fraction: 0.05}
  - name: tokenize
    map: shardline.transforms.text:Tokenize
    files: {tokenizer: "hf://openai-community/gpt2/tokenizer.json"}
    remove_columns: [text]
  - name: pack
    map: shardline.transforms.sequences:pack
    args: {block_size: 512, separator: 50256, pad: 50256}  # <|endoftext|>
    batch_format: arrow
    batch_size: 50000

export: [tfrecord]
