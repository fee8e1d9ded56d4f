# shellcheck shell=bash disable=SC2154 # ./dev and setup.sh set some variables.
# ./dev lint and ./dev format.

# Sorts the given files, or else all that git does not ignore, into arrays by language.
collect_files() {
  local file files=("$@")
  (($# > 0)) || mapfile -t files < <(git ls-files --cached --others --exclude-standard)
  ((${#files[@]} > 0)) || die "found no files to check; this needs a git checkout"
  c_files=() c_sources=() bazel_files=() shell_files=() python_files=()
  for file in "${files[@]}"; do
    if [[ ! -e $file ]]; then
      (($# == 0)) || die "$file does not exist; name files from the checkout's root" 2
      continue
    fi
    case /$file in
      /tests/release/*/include/*) ;; # As they were released.
      /python/polydev/*/native/*.cc) # An adapter is one unit.
        c_files+=("$file")
        [[ " ${c_sources[*]} " == *" ${file%/*} "* ]] || c_sources+=("${file%/*}")
        ;;
      *.c | *.cc) c_files+=("$file") c_sources+=("$file") ;;
      *.h | *.hpp) c_files+=("$file") ;;
      *.py) python_files+=("$file") ;;
      */BUILD | */WORKSPACE | *.bzl) bazel_files+=("$file") ;;
      *.sh | /dev | /.ci/run | */polydev-report) shell_files+=("$file") ;;
    esac
  done
}

# Headers are checked through the sources that include them.
tidy_one() {
  local checks=() flags=(-std=c++20) file=$1 folder output part
  # In its deep mode, the analyser takes up to a minute for a file.
  flags+=(-Xclang -analyzer-config -Xclang mode=shallow)
  # It trips over these other libraries' code.
  case $1 in
    *_test.cc | tools/cli/main.cc | */json.cc | tools/bench/figures.cc | tools/bench/collectives.cc | \
      tools/bench/python.cc | python/*)
      checks=('--checks=-clang-analyzer-*')
      ;;
    *.c) flags=(-std=c11) ;;
  esac
  if [[ -d $1 ]]; then
    checks[0]+=,-bugprone-suspicious-include
    for file in "$1"/*.cc; do flags+=(${part:+-include "$part"}) && part=$file; done
  fi
  case $1 in
    *paddle*) # Paddle's headers use a private member, which only GCC lets pass.
      flags+=(-fno-access-control -isystem "$frameworks"/lib/python3.??/site-packages/paddle/include
        -DPADDLE_WITH_CUSTOM_DEVICE -DPOLYDEV_PADDLE_DEVICE=sim -DPOLYDEV_PADDLE_{BACKEND,TYPE,CORE}'="sim"')
      ;;
    python/polydev/torch/*) flags+=(-isystem "$frameworks/include") ;;
  esac
  for folder in "$sdks"/../python/{include,nanobind/include}; do flags+=(-isystem "$folder"); done
  for folder in "$sdks"/*/include; do flags+=(-isystem "$folder"); done
  if [[ $1 == examples/cublas.cc ]]; then
    [[ -d $sdks/cublas ]] || { echo "Not checking $1: there is no cuBLAS" && return 0; }
    flags+=(-isystem "$sdks/cublas/toolkit")
  fi
  output=$(clang-tidy-22 --quiet "${checks[@]}" "$file" -- "${flags[@]}" -DBOOST_DLL_USE_STD_FS \
    -DOMPI_SKIP_MPICXX -D__HIP_PLATFORM_AMD__ -DCL_TARGET_OPENCL_VERSION=300 \
    -I. -Iplugin_api -Icore/include -Ibackends/sim 2>&1) || {
    grep -v 'warnings\? generated' <<<"$output"
    return 1
  }
}

command_lint() {
  need_lint_tools
  collect_files "$@"
  local failed=()
  if ((${#c_files[@]} > 0)); then
    clang-format-22 --dry-run --Werror "${c_files[@]}" || failed+=(clang-format)
  fi
  if ((${#bazel_files[@]} > 0)); then
    # Bazel 7 has the C++ and shell rules built in, so they need no load().
    run_buildifier -mode=check -lint=warn \
      -warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-toolchain,-native-cc-toolchain-suite,-native-sh-test \
      "${bazel_files[@]}" || failed+=(buildifier)
  fi
  if ((${#shell_files[@]} > 0)); then
    shellcheck --external-sources "${shell_files[@]}" || failed+=(shellcheck)
  fi
  if ((${#python_files[@]} > 0)); then
    "$python_dir/bin/ruff" format --no-cache --check "${python_files[@]}" || failed+=(ruff-format)
    "$python_dir/bin/ruff" check --no-cache "${python_files[@]}" || failed+=(ruff)
    use_package # It has the bindings' stub.
    PYTHONPATH=$("$POLYDEV_PYTHON" -c 'import sysconfig; print(sysconfig.get_path("purelib"))') \
      "$python_dir/bin/mypy" --cache-dir /dev/null --python-executable "$POLYDEV_FRAMEWORKS_PYTHON" \
      "$site/polydev" python/hatch_build.py examples/{python,frameworks} tools/bench/*.py || failed+=(mypy)
  fi
  if ((${#c_sources[@]} > 0)); then
    run_bazel cquery --ui_event_filters=-info --noshow_progress @polydev_sdks//:all + @python//:all >/dev/null
    sdks=$(run_bazel info --ui_event_filters=-info output_base)/external/polydev_sdks
    export sdks frameworks=${POLYDEV_FRAMEWORKS_PYTHON%/bin/*}
    export -f tidy_one
    # shellcheck disable=SC2016 # The inner shell expands it.
    printf '%s\0' "${c_sources[@]}" | xargs -0 -n 1 -P "$(nproc)" bash -c 'tidy_one "$1"' _ ||
      failed+=(clang-tidy)
  fi
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}. ./dev format mends the format"
  echo "Lint passed: ${#c_files[@]} C and C++, ${#bazel_files[@]} Bazel, ${#python_files[@]} Python and ${#shell_files[@]} shell files"
}

command_format() {
  need_lint_tools
  collect_files
  clang-format-22 -i "${c_files[@]}"
  run_buildifier "${bazel_files[@]}"
  "$python_dir/bin/ruff" check --no-cache --select I --fix -q "${python_files[@]}"
  "$python_dir/bin/ruff" format --no-cache -q "${python_files[@]}"
}
