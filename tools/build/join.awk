# Joins C++ sources into one translation unit, so that their headers are compiled once.
#
#   awk -f join.awk FILE... > unit.cc
#
# The files stay as independent as they are when compiled alone. A file's private name (one that is
# `static` or in an unnamed namespace) gets the file's number as a suffix if another file uses the
# same word, and a file's macros end with the file. `#line` keeps the real files and lines in
# diagnostics. Declarations are recognised by the project's format: they start in the first column.

# Cuts `text` into `piece`, whose entries are words, literals, comments or punctuation, and returns
# their number. `closer` carries an open comment or raw string to the next line.
function cut(text,    count, size) {
  for (count = 0; text != ""; text = substr(text, size + 1)) {
    size = 0
    if (closer == "") {
      if (match(text, /^R"[^(]*\(/)) closer = ")" substr(text, 3, RLENGTH - 3) "\""
      else if (text ~ /^\/\*/) closer = "*/"
      else if (match(text, /^(\/\/.*|#include.*|[A-Za-z_][A-Za-z_0-9]*|[0-9][A-Za-z_0-9']*)/) ||
               match(text, /^("([^"\\]|\\.)*"|'([^'\\]|\\.)*'|::|->| +|.)/)) size = RLENGTH
    }
    piece[++count] = size ? "" : "\"" # What is inside a literal or a comment is never a word.
    if (size == 0) {
      size = index(text, closer)
      size = size ? size + length(closer) - 1 : length(text)
      if (index(text, closer)) closer = ""
    }
    is_word[count] = piece[count] == "" && text ~ /^[A-Za-z_]/
    piece[count] = substr(text, 1, size)
  }
  return count
}

# Whether a word is looked up in the file's own scopes, which a member's name is not.
function is_free(file, at) {
  if (!is_word[at]) return 0
  if (at > 1 && piece[at - 1] == "::") return at > 2 && (file, piece[at - 2]) in namespaces
  if (at > 1 && piece[at - 1] == ".") return at > 2 && piece[at - 2] == "."
  return at == 1 || piece[at - 1] != "->"
}

# Notes the names that a line declares, in the class that starts on the line `scope` or, for 0, in the file.
function declare(file, scope, text,    name) {
  gsub(/\[\[[^]]*\]\] */, "", text)
  gsub(/(alignas|GUARDED_BY|POLYDEV_LOCK_RULE|__attribute__)\(([^()]|\([^()]*\))*\) */, "", text)
  gsub(/decltype\(([^()]|\([^()]*\))*\)/, "auto", text)
  sub(/ +;/, ";", text)
  while (gsub(/<[^<>]*>/, "", text)) continue
  sub(/^ *(template *)?(explicit )?(constexpr )?/, "", text)
  if (text ~ /^(using [^=]*$|namespace )/ || text ~ /operator/) return
  if (match(text, /^(POLYDEV_TEST_ON\(|(struct|class|union|enum|enum class) )[A-Za-z_0-9]+/))
    name = substr(text, 1, RLENGTH)
  else if (match(text, /^[A-Za-z_][^(={;[]*[ *&][A-Za-z_][A-Za-z_0-9]*( =|[({;[])/))
    name = substr(text, 1, RLENGTH - 1)
  else return
  sub(/ $/, "", name)
  sub(/.*[ *&(]/, "", name)
  declared[file, scope, name] = 1
  for (; match(text, /, [A-Za-z_0-9]+ = /) && text !~ /\(/; text = substr(text, RSTART + RLENGTH))
    declared[file, scope, substr(text, RSTART + 2, RLENGTH - 5)] = 1
}

# Whether the word `piece[at]` on a line is a private name that another file uses too.
function clashes(file, number, at,    scope) {
  scope = class_at[file, number]
  return (file, 0, piece[at]) in declared && users[piece[at]] > 1 && is_free(file, at) &&
         !(scope && (file, scope, piece[at]) in declared)
}

FNR == 1 { path[++files] = FILENAME; unnamed = 0 }

{
  line[files, lines[files] = FNR] = $0
  if (closer == "") {
    if ($0 == "namespace {") unnamed = 1
    else if ($0 == "}  // namespace") unnamed = 0
    else if (/^namespace .*\{$/) for (i = split($2, parts, "::"); i; --i) namespaces[files, parts[i]] = 1
    else if (/^#define /) { sub(/\(.*/, "", $2); macros[files] = macros[files] "#undef " $2 "\n" }
    else if (class_line && /^  [^ ]/) declare(files, class_line, $0)
    else if (/^[^ ]/ && (unnamed || /^static /)) declare(files, 0, $0)
    if (/^(struct|class) .*\{$/) class_line = FNR
    else if (/^\}/) class_line = 0
  }
  class_at[files, FNR] = class_line
  count = cut(line[files, FNR])
  for (i = 1; i <= count; ++i) if (is_free(files, i) && !seen[files, piece[i]]++) ++users[piece[i]]
}

END {
  for (file = 1; file <= files; ++file) {
    # Any `#undef` also tells clang-tidy that the includes which follow are no duplicates.
    printf "#undef POLYDEV_NEXT_FILE\n#line 1 \"%s\"\n", path[file]
    for (number = 1; number <= lines[file]; ++number) {
      count = cut(line[file, number])
      for (i = 1; i <= count; ++i) {
        printf "%s", piece[i]
        if (clashes(file, number, i)) printf "%03d", file
      }
      print ""
    }
    printf "%s", macros[file]
  }
}
