# Copy to .github/workflows/leaderboard.yml in a fork of poisoncurve. In another repository,
# write OWNER/poisoncurve@REF in place of ./ in the two steps that use the action.
name: leaderboard

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# Two workflows at once would each pay for the same replies.
concurrency: leaderboard

jobs:
  run:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: smollm2-135m
            model: hf/HuggingFaceTB/SmolLM2-135M-Instruct
            options: window=2200
          - name: smollm2-360m
            model: hf/HuggingFaceTB/SmolLM2-360M-Instruct
            options: window=2200
          - name: gpt-6-luna
            model: openai/gpt-6-luna
            options: window=40K
    steps:
      - uses: actions/checkout@v6
      - uses: ./
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          model: ${{ matrix.model }}
          model-options: ${{ matrix.options }}
          max-cost: "5"
          out: runs/${{ matrix.name }}
          # A model is checked once it has a committed baseline.
          baseline: ${{ hashFiles(format('baselines/{0}/summary.json', matrix.name)) && format('baselines/{0}', matrix.name) || '' }}
      # Whoever can read the repository can download its artifacts, so only the run's numbers go there.
      - name: Redact the run
        if: ${{ !cancelled() }}
        shell: bash
        env:
          NAME: ${{ matrix.name }}
        run: |
          if [[ -f runs/$NAME/summary.json ]]; then poisoncurve redact "runs/$NAME" --out "redacted/$NAME"; fi
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: run-${{ matrix.name }}
          path: redacted
          overwrite: true

  publish:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v6
      - uses: ./
      - uses: actions/download-artifact@v8
        with:
          pattern: run-*
          merge-multiple: true
          path: redacted
      - name: Build the leaderboard
        shell: bash
        run: |
          finished=(redacted/*/summary.json)
          poisoncurve leaderboard "${finished[@]%/summary.json}" --out site
          cat site/leaderboard.md >>"$GITHUB_STEP_SUMMARY"
      # Each attempt names its own artifact: two of one name would fail the deployment of a job that is run again.
      - uses: actions/upload-pages-artifact@v4
        with:
          name: pages-${{ github.run_attempt }}
          path: site
      - id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: pages-${{ github.run_attempt }}
