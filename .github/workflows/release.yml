# A tag such as v0.1.0 publishes a release. A run started by hand publishes development builds.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  source:
    runs-on: ubuntu-24.04
    outputs:
      dev: ${{ steps.dev.outputs.number }}
    steps:
      - uses: actions/checkout@v6
      - name: Build the sdist, and check that the tag is its version
        if: github.event_name == 'push'
        run: |
          make sdist
          ls "dist/zoo_engine-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v6
        if: github.event_name == 'push'
        with:
          name: dist-source
          path: dist/*.tar.gz
      - name: Number the development builds
        id: dev
        if: github.event_name != 'push'
        run: echo "number=$(make --silent dev-number)" >> "$GITHUB_OUTPUT"

  wheels:
    needs: source
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, channel: cpu }
          - { runner: ubuntu-24.04, channel: cu130 }
          - { runner: ubuntu-24.04-arm, channel: cpu }
          - { runner: macos-15, channel: cpu }
    runs-on: ${{ matrix.runner }}
    env:
      ZOO_CHANNEL: ${{ matrix.channel }}
      ZOO_DEV: ${{ needs.source.outputs.dev }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Have nvcc installed in the build container
        if: matrix.channel == 'cu130'
        run: |
          echo "CIBW_BEFORE_ALL=bash release/install_nvcc.sh /opt/nvcc python3.12" >> "$GITHUB_ENV"
          echo "CIBW_ENVIRONMENT=CUDACXX=/opt/nvcc/nvidia/cu13/bin/nvcc" >> "$GITHUB_ENV"
      - name: Build, repair and test, as pyproject.toml says
        run: |
          python -m pip install "cibuildwheel~=4.4"
          python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.runner }}-${{ matrix.channel }}
          path: dist/*.whl

  publish:
    needs: wheels
    runs-on: ubuntu-24.04
    concurrency: index
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.base_url }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: actions/configure-pages@v5
        id: pages
      # A deployment replaces the whole site, so the branch `index` keeps the earlier releases.
      - name: Add the new files to the index
        env:
          INDEX_URL: ${{ steps.pages.outputs.base_url }}
        run: |
          stored=$(git ls-remote origin refs/heads/index)
          if [ -n "$stored" ]; then
            git fetch --depth 1 origin index:index
            git worktree add site index
          else
            git worktree add --detach site
            git -C site switch --orphan index
          fi
          make index INDEX=site
          cd site
          git add --all
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          git commit --allow-empty --message "Add the builds of $GITHUB_SHA"
          git push origin index
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site
      - uses: actions/deploy-pages@v4
