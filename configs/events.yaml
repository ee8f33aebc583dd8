# Who will buy? From a user's first 7 days, it predicts a purchase in the 21 days after them.
# The sample is small and synthetic, and covers the first half of 2024. It needs no network.
name: events

sources:
  users: {splits: {train: data/events/users.csv}, types: {signed_up: date32}, cuts: content}
  log: {splits: {train: data/events/log/*.csv}, types: {day: date32}, cuts: content}

stages:
  - name: history
    from: users
    join: {with: log, on: [user_id], how: left}  # `left` keeps the users who did nothing
  - name: totals
    group:
      by: [user_id]
      aggregate:  # the features end where the label begins
        visits: count(*) filter (kind = 'visit' and day - signed_up < 7)
        purchases: count(*) filter (kind = 'purchase' and day - signed_up < 7)
        basket: avg(amount) filter (day - signed_up < 7)
        label: least(1, count(*) filter (kind = 'purchase' and day - signed_up between 7 and 27))
  - name: rich
    from: users
    join: {with: totals, on: [user_id], how: left}
  - name: sound
    check: {unique: [user_id], rules: {labelled: label is not null}}

  # A label is known after 28 days. Training takes only those that were known on 1 May.
  - name: settled
    where: signed_up + 28 <= DATE '2024-07-01'
  - name: cut
    holdout: {where: signed_up >= DATE '2024-05-01'}
  - name: past
    where: signed_up + 28 <= DATE '2024-05-01'
    splits: [train]

  # The fits come after the cut, so they see only the training rows.
  - name: numbers
    fit: shardline.transforms.tabular:Numbers
    args: {columns: [age, visits, purchases, basket]}
    batch_format: arrow
  - name: categories
    fit: shardline.transforms.tabular:Categories
    args: {columns: [plan, country]}
    batch_format: arrow
  - name: features
    map: shardline.transforms.tabular:features
    uses: [numbers, categories]
    batch_format: arrow

feed: {batch_size: 32, seed: 0}

train:
  model: tasks.models:dense
  args: {width: 8}
  label: label
  epochs: 5
