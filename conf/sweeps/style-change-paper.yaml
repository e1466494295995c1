# The 48 fine-tuning runs of Kucukkaya, Sahin and Toraman (2023). They cover four encoders, four
# combinations of truncation and warm-up, and PAN 2023's three levels. The table shows each result
# beside the published validation figure.
#   raypan sweep sweeps/style-change-paper pan23=FOLDER
recipe: style-change/nli
variables:
  pan23: null  # The folder with easy, medium and hard, each of which has train and validation.
grid:
  encoder:
    bert: {model.backbone: google-bert/bert-base-uncased}
    roberta: {model.backbone: FacebookAI/roberta-base}
    deberta-v3: {model.backbone: microsoft/deberta-v3-base}
    bigbird: {model.backbone: google/bigbird-roberta-base}
  setting:
    plain: {model.truncation: longest-first, train.warmup: 0}
    warm-up: {model.truncation: longest-first, train.warmup: 0.1}
    transition: {model.truncation: transition, train.warmup: 0}
    both: {model.truncation: transition, train.warmup: 0.1}
  level:
    easy: {data: {train: "${pan23}/easy/train", validation: "${pan23}/easy/validation"}}
    medium: {data: {train: "${pan23}/medium/train", validation: "${pan23}/medium/validation"}}
    hard: {data: {train: "${pan23}/hard/train", validation: "${pan23}/hard/validation"}}
published:
  bert / plain / easy: 0.980
  bert / plain / medium: 0.807
  bert / plain / hard: 0.753
  bert / warm-up / easy: 0.982
  bert / warm-up / medium: 0.786
  bert / warm-up / hard: 0.755
  bert / transition / easy: 0.918
  bert / transition / medium: 0.766
  bert / transition / hard: 0.344
  bert / both / easy: 0.958
  bert / both / medium: 0.772
  bert / both / hard: 0.660
  roberta / plain / easy: 0.790
  roberta / plain / medium: 0.363
  roberta / plain / hard: 0.344
  roberta / warm-up / easy: 0.662
  roberta / warm-up / medium: 0.766
  roberta / warm-up / hard: 0.643
  roberta / transition / easy: 0.976
  roberta / transition / medium: 0.363
  roberta / transition / hard: 0.344
  roberta / both / easy: 0.981
  roberta / both / medium: 0.804
  roberta / both / hard: 0.344
  deberta-v3 / plain / easy: 0.966
  deberta-v3 / plain / medium: 0.591
  deberta-v3 / plain / hard: 0.344
  deberta-v3 / warm-up / easy: 0.984
  deberta-v3 / warm-up / medium: 0.798
  deberta-v3 / warm-up / hard: 0.770
  deberta-v3 / transition / easy: 0.464
  deberta-v3 / transition / medium: 0.778
  deberta-v3 / transition / hard: 0.344
  deberta-v3 / both / easy: 0.987
  deberta-v3 / both / medium: 0.812
  deberta-v3 / both / hard: 0.746
  bigbird / plain / easy: 0.965
  bigbird / plain / medium: 0.400
  bigbird / plain / hard: 0.344
  bigbird / warm-up / easy: 0.962
  bigbird / warm-up / medium: 0.805
  bigbird / warm-up / hard: 0.742
  bigbird / transition / easy: 0.969
  bigbird / transition / medium: 0.796
  bigbird / transition / hard: 0.724
  bigbird / both / easy: 0.958
  bigbird / both / medium: 0.804
  bigbird / both / hard: 0.759
