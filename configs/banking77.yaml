# The intent of banking queries, in 77 classes. Banking77 is by PolyAI (Casanueva et al., 2020),
# under CC BY 4.0. Get train.csv and test.csv from github.com/PolyAI-LDN/task-specific-datasets
# and put them in data/banking77/, or point at them:
#
#   shardline run configs/banking77.yaml \
#     --set source.splits.train=DIR/train.csv --set source.splits.validation=DIR/test.csv
name: banking77

source:
  splits:
    train: data/banking77/train.csv
    validation: data/banking77/test.csv
  cuts: content

stages:
  - name: labels
    fit: shardline.transforms.text:LabelIds
    args: {column: category}
    reads: [category]
  - name: tokenize
    map: shardline.transforms.text:Tokenize
    args: {max_length: 48}
    files: {tokenizer: "hf://google-bert/bert-base-uncased/tokenizer.json"}
    uses: [labels]
    remove_columns: [text, category]

export: [tfrecord]

feed: {batch_size: 128, seed: 0}

train:
  model: tasks.models:bag_of_tokens
  args: {vocab_size: 30522, width: 64}
  label: label
  learning_rate: 0.01
  epochs: 6
  workers: 2
