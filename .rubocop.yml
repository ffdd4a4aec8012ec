AllCops:
  TargetRubyVersion: 3.0
  NewCops: disable
  SuggestExtensions: false

Layout/LineLength:
  Max: 100

Style/StringLiterals:
  EnforcedStyle: double_quotes

# The signatures are those of the mlx gem.
Metrics/ParameterLists:
  Max: 7

Metrics/AbcSize:
  Max: 25

Metrics/ClassLength:
  Exclude: ["tests/**/*"]
