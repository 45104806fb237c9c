source:
  topic: readings
steps:
  - aggregate:
      name: totals
      fields:
        max: max(value)
        count: count()
        sum: sum(value)
      only_changed: max
  - map: totals
sink:
  topic: maxima
