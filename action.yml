name: poisoncurve
description: Run a context-poisoning study on a model under a cost cap, and check it against a baseline.

inputs:
  study:
    description: A built-in study's name, or a YAML file. By default the leaderboard study.
    default: ""
  model:
    description: hf/ORG/NAME, openai/NAME, anthropic/NAME or sim/NAME. Left empty, the action only installs poisoncurve.
    default: ""
  set:
    description: Changes to the study, one KEY=VALUE a line.
    default: ""
  model-options:
    description: The model's settings, as -M takes them, one KEY=VALUE a line.
    default: ""
  base-url:
    description: >-
      The endpoint of a compatible server. It is sent a key only if model-options has key_variable=NAME, which names
      the environment variable that holds the key.
    default: ""
  max-cost:
    description: The most dollars that this job may spend.
    default: "5"
  out:
    description: The run's folder. It is cached, so that a later job sends only what is missing.
    default: runs/poisoncurve
  cache-key:
    description: >-
      Jobs with the same key reuse each other's replies. By default all do, except that a check of a model behind an API
      asks afresh in each workflow run: that model can change under its name. Such a model's stored replies are
      spot-checked before they are reused. If it has changed the job fails, and a new key starts afresh.
    default: ""
  public-cache:
    description: >-
      A public repository's cache can be read by the workflows of pull requests. So there, a run that names data of its
      own, a data set or a base-url is cached only if this is true.
    default: "false"
  baseline:
    description: A committed run to check against. Left empty, there is no check.
    default: ""
  margin:
    description: The drop in accuracy that the check must rule out.
    default: "0.05"
  partial:
    description: If true, a run that has only part of the baseline's trials is checked on that part, not incomplete.
    default: "false"

outputs:
  verdict:
    description: passed, regressed, inconclusive or incomplete. Empty without a baseline.
    value: ${{ steps.check.outputs.verdict }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"

    - name: Install
      shell: bash
      env:
        EXTRAS: ${{ startsWith(inputs.model, 'hf/') && '[local]' || '' }}
      run: python -m pip install --quiet -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH$EXTRAS"

    - name: Name the cache
      id: name
      if: inputs.model != ''
      shell: bash
      env:
        KEY: ${{ inputs.cache-key }}
        STUDY: ${{ inputs.study }}
        MODEL: ${{ inputs.model }}
        BASE_URL: ${{ inputs.base-url }}
        OUT: ${{ inputs.out }}
        BASELINE: ${{ inputs.baseline }}
        SET: ${{ inputs.set }}
        PUBLIC_CACHE: ${{ inputs.public-cache }}
        PRIVATE_REPOSITORY: ${{ github.event.repository.private }}
      run: |
        # The folder holds questions, replies and the endpoint, and a stranger's pull request can read a public cache.
        keys=$(printf '%s\n' "$SET"; if [[ -f $STUDY ]]; then cat "$STUDY"; fi)
        keys=$(sed -E '/^ *#/d; /^[a-z]+: null$/d' <<<"$keys")
        own='(^|[^a-z_])(data|dataset|corpus|squad|hotpotqa|essays)["'\'' ]*[:=]'
        if [[ $PRIVATE_REPOSITORY != true && $PUBLIC_CACHE != true && (-n $BASE_URL || $keys =~ $own) ]]; then
          echo "::notice::This run may hold private data, so it is not cached. Set public-cache: true to cache it."
          echo "save=false" >>"$GITHUB_OUTPUT"
        else
          echo "save=true" >>"$GITHUB_OUTPUT"
        fi

        # A local model's replies are stored under its weights. For another, a spot check could miss a small regression.
        if [[ -z $KEY && -n $BASELINE && $MODEL != hf/* ]]; then KEY=$GITHUB_RUN_ID; fi
        # Hashed, since a URL may hold a password, and a cache's key is public and takes no comma.
        hash=$(printf '%s\n' "$KEY" "$STUDY" "$MODEL" "$BASE_URL" "$OUT" | git hash-object --stdin)
        echo "prefix=poisoncurve-$hash-" >>"$GITHUB_OUTPUT"

    # A cache cannot be overwritten, so each attempt saves its own and restores the latest.
    - id: cache
      if: inputs.model != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.out }}
        key: ${{ steps.name.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.name.outputs.prefix }}

    - name: Run
      id: run
      if: inputs.model != ''
      shell: bash
      env:
        STUDY: ${{ inputs.study }}
        MODEL: ${{ inputs.model }}
        SET: ${{ inputs.set }}
        MODEL_OPTIONS: ${{ inputs.model-options }}
        BASE_URL: ${{ inputs.base-url }}
        MAX_COST: ${{ inputs.max-cost }}
        OUT: ${{ inputs.out }}
        BASELINE: ${{ inputs.baseline }}
      run: |
        if [[ $OUT -ef $BASELINE ]]; then echo "Error: out and baseline are one folder. Change out." >&2; exit 2; fi
        options=(--model "$MODEL" --out "$OUT" --max-cost "$MAX_COST")
        if [[ -n $BASE_URL ]]; then options+=(--base-url "$BASE_URL"); fi
        while read -r pair; do if [[ -n $pair ]]; then options+=(--set "$pair"); fi; done <<<"$SET"
        while read -r pair; do if [[ -n $pair ]]; then options+=(-M "$pair"); fi; done <<<"$MODEL_OPTIONS"

        # The cache holds an earlier job's results too. Only its replies may count in this one.
        rm -f "$OUT"/{summary.json,trials.jsonl,report.html,check.xml}
        status=0
        poisoncurve run "${STUDY:-$GITHUB_ACTION_PATH/benchmarks/leaderboard-v1.yaml}" "${options[@]}" || status=$?
        if [[ ! -f $OUT/summary.json ]]; then exit $((status ? status : 1)); fi
        echo "status=$status" >>"$GITHUB_OUTPUT"

    - if: always() && steps.name.outputs.save == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ inputs.out }}
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - name: Check
      id: check
      if: inputs.model != ''
      shell: bash
      env:
        OUT: ${{ inputs.out }}
        BASELINE: ${{ inputs.baseline }}
        MARGIN: ${{ inputs.margin }}
        PARTIAL: ${{ inputs.partial }}
        RUN_STATUS: ${{ steps.run.outputs.status }}
      run: |
        # With a baseline, the floor on coverage decides whether unanswered trials fail the job.
        if [[ -z $BASELINE ]]; then exit "$RUN_STATUS"; fi
        options=(--baseline "$BASELINE" --margin "$MARGIN")
        case $PARTIAL in
          true) options+=(--partial) ;;
          false) ;;
          *) echo "Error: partial must be true or false." >&2; exit 2 ;;
        esac
        status=0
        result=$(poisoncurve check "$OUT" "${options[@]}" --json \
          --markdown "$GITHUB_STEP_SUMMARY" --junit "$OUT/check.xml") || status=$?
        echo "$result"
        echo "verdict=$(sed -n 's/^ "verdict": "\(.*\)",$/\1/p' <<<"$result")" >>"$GITHUB_OUTPUT"
        exit "$status"
