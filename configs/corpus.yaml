# A corpus for a language model, from a small, synthetic sample. It needs no network.
# Point it at your own files, each with a column `text`:
#
#   shardline preprocess configs/corpus.yaml --set 'sources.web.splits.train=crawl/*.jsonl.gz'
name: corpus

sources:
  web: {splits: {train: data/corpus/web/*.jsonl}, columns: [text], cuts: content}
  books: {splits: {train: data/corpus/books/*.jsonl}, columns: [text], cuts: content}
  exam: {splits: {test: data/corpus/exam.jsonl}}

stages:
  - name: all
    concat: [books, web]  # of two copies the first stays, so the better source comes first
    label: origin
  - name: measure
    map: shardline.transforms.quality:measure
    reads: [text]
    batch_format: arrow
  - name: good
    where: words >= 30 and symbols < 0.3 and repeated_lines < 0.3 and repeated_ngrams < 0.3
  - name: unique
    dedup: {key: [text]}
  - name: distinct
    dedup: {near: text, threshold: 0.8, ngram: 5}
  - name: clean
    decontaminate: {column: text, against: {from: exam, split: test}, ngram: 13}
  - name: sound
    check:
      rules: {has_text: text is not null, fits_in_memory: chars < 10000000}
      min_rows: 100
      warn: [fits_in_memory]

  # For a real model, replace these two with `text:Tokenize`, as in packing.yaml.
  - name: vocabulary
    fit: shardline.transforms.text:Vocabulary
    args: {size: 30000}
    reads: [text]
  - name: tokenize
    map: shardline.transforms.text:encode_words
    args: {max_length: null}
    uses: [vocabulary]
    reads: [text]

  # No block holds two origins, so the weights below are shares of tokens.
  - name: pack
    map: shardline.transforms.sequences:pack
    args: {block_size: 128, separator: 0, keep: origin}
    batch_format: arrow
    remove_columns:
      [text, chars, words, lines, word_length, symbols, digits, repeated_lines, repeated_ngrams]
    reads: [input_ids, origin]

feed:
  batch_size: 10
  mix: {by: origin, weights: {web: 0.7, books: 0.3}}
