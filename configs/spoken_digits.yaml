# The digits 0 to 9, spoken in English. The Free Spoken Digit Dataset is by its contributors, under
# CC BY-SA 4.0. Get the folder recordings/ from github.com/Jakobovski/free-spoken-digit-dataset and
# put it in data/spoken-digits/. Its files are named DIGIT_SPEAKER_INDEX.wav, and those with the
# indexes 0 to 4 are the test set.
name: spoken-digits

source:
  splits:
    train:
      - data/spoken-digits/recordings/*_[5-9].wav
      - data/spoken-digits/recordings/*_[1-9][0-9].wav
    test: data/spoken-digits/recordings/*_[0-4].wav
  columns: [audio, path]

stages:
  - name: labels
    map: tasks.transforms.digits:label_from_name
    reads: [path]
  - name: decode
    map: shardline.transforms.audio:decode
    reads: [audio, path]
    batch_format: numpy
  - name: spectrogram
    map: shardline.transforms.audio:log_mel
    args: {rate: 8000, bands: 40, seconds: 1}
    reads: [audio, sampling_rate]
    batch_format: numpy
    remove_columns: [audio, sampling_rate]

feed: {batch_size: 32, seed: 0}

train:
  model: tasks.models:sound_convnet
  epochs: 30
  learning_rate:
    schedule: CosineDecay
    args: {initial_learning_rate: 0.003, decay_steps: 570}  # 30 epochs of 600 recordings
