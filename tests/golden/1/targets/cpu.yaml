tenon_target: 1
name: cpu
title: tenon's own runtime, on this machine's processor
source: The operator table of this build of tenon.
runs_on: host
fallback: none
kernels: true
unlisted_fix: >-
  export the model without it, cut it off with --inputs or --outputs, or package with --allow-custom
  and register a kernel in your application
