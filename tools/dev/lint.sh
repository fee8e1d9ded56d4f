# shellcheck shell=bash disable=SC2154 # ./dev and setup.sh set some variables.
# ./dev lint and ./dev format.

# Sorts the given files, and those in the given folders that git does not ignore, into arrays by language.
collect_files() {
  local path file files=()
  for path in "${@:-.}"; do
    [[ -e $path ]] || die "$path does not exist; give paths from the checkout's root" 2
    if [[ -d $path ]]; then
      mapfile -t -O "${#files[@]}" files < <(git ls-files --cached --others --exclude-standard -- "$path")
    else
      files+=("$(realpath --no-symlinks --relative-to=. "$path")")
    fi
  done
  c_files=() tidy_inputs=() bazel_files=() shell_files=() python_files=()
  while read -r file; do
    [[ -f $file ]] || continue # It was deleted, but git still lists it.
    case /$file in
      /tests/release/*/include/*) ;; # As they were released.
      /tools/dev/planted/*) c_files+=("$file") ;; # tidy.sh checks these by itself.
      *.c | *.cc) c_files+=("$file") tidy_inputs+=("$file") ;;
      *.h | *.hpp)
        c_files+=("$file")
        (($# == 0)) || tidy_inputs+=("$file") # A whole run sees it through the sources.
        ;;
      *.py) python_files+=("$file") ;;
      */BUILD | */WORKSPACE | *.bzl | *.bazel) bazel_files+=("$file") ;;
      *.sh | /dev | /.ci/run | */polydev-report) shell_files+=("$file") ;;
    esac
  done < <(printf '%s\n' "${files[@]}" | sort -u)
  ((${#c_files[@]} + ${#bazel_files[@]} + ${#shell_files[@]} + ${#python_files[@]} > 0)) ||
    die "found no source file in ${*:-.}; a folder must be in a git checkout" 2
}

lint_bazel_files() {
  local file status=0
  # Bazel 7 has the C++ and shell rules built in, so they need no load().
  run_buildifier -mode=check -lint=warn \
    -warnings=-native-cc-binary,-native-cc-common,-native-cc-info,-native-cc-library,-native-cc-test,-native-cc-toolchain,-native-cc-toolchain-suite,-native-sh-test \
    "$@" || status=1
  # Bazel 9 lacks them, and its users build these folders.
  for file in "$@"; do
    [[ $file =~ ^(backends|core|plugin_api|tools)/(.*/)?BUILD$ ]] || continue
    grep -HnE '^\[?cc_(binary|library|test)\(' "$file" || continue
    echo "$file: use library, program or unit_test from //tools/build:defs.bzl"
    status=1
  done
  return "$status"
}

# Checks the package as it is installed, where it has the bindings' stub and the adapters.
run_mypy() (
  use_package
  PYTHONPATH=$("$POLYDEV_PYTHON" -c 'import sysconfig; print(sysconfig.get_path("purelib"))') \
    "$python_dir/bin/mypy" --cache-dir "$cache_dir/mypy" --python-executable "$POLYDEV_FRAMEWORKS_PYTHON" \
    "$site/polydev" python/hatch_build.py examples/{python,frameworks} tools/bench/*.py |
    sed -E "s,^[^:]*/${site##*/}/polydev/(torch|paddle)/,adapters/\1/python/,; s,^[^:]*/${site##*/}/,python/,"
)

# Runs every linter, whichever of them fail, so that one run shows all findings.
command_lint() {
  collect_files "$@"
  need_lint_tools
  local failed=()
  if ((${#c_files[@]} > 0)); then
    clang-format-22 --dry-run --Werror --ferror-limit=1 "${c_files[@]}" || failed+=(clang-format)
  fi
  if ((${#bazel_files[@]} > 0)); then
    lint_bazel_files "${bazel_files[@]}" || failed+=(buildifier)
  fi
  if ((${#shell_files[@]} > 0)); then
    shellcheck --external-sources "${shell_files[@]}" || failed+=(shellcheck)
  fi
  if ((${#python_files[@]} > 0)); then
    "$python_dir/bin/ruff" format --no-cache --check "${python_files[@]}" || failed+=(ruff-format)
    "$python_dir/bin/ruff" check --no-cache "${python_files[@]}" || failed+=(ruff)
    if grep -qvE '(^|/)(tests|testing)/|conftest' < <(printf '%s\n' "${python_files[@]}"); then
      run_mypy || failed+=(mypy)
    fi
  fi
  if ((${#tidy_inputs[@]} > 0)); then
    run_tidy "${tidy_inputs[@]}" || failed+=(clang-tidy)
  fi
  ((${#failed[@]} == 0)) ||
    die "lint failed: ${failed[*]}. ./dev format mends the format, and ./dev lint PATH... checks only some files or folders"
  echo "Lint passed: ${#c_files[@]} C and C++, ${#bazel_files[@]} Bazel, ${#python_files[@]} Python and ${#shell_files[@]} shell files"
}

command_format() {
  collect_files "$@"
  need_lint_tools
  ((${#c_files[@]} == 0)) || clang-format-22 -i "${c_files[@]}"
  ((${#bazel_files[@]} == 0)) || run_buildifier "${bazel_files[@]}"
  ((${#python_files[@]} > 0)) || return 0
  "$python_dir/bin/ruff" check --no-cache --select I --fix -q "${python_files[@]}"
  "$python_dir/bin/ruff" format --no-cache -q "${python_files[@]}"
}
