//! Every language that the scanner knows. Adding one takes a row here and nothing else.

use super::languages::Language;
use super::literals::*;
use super::place::*;
use super::rule::*;

type Rules = &'static [Rule];

const DOUBLE: &str = "\"";
const SINGLE: &str = "'";
const TRIPLE_DOUBLE: &str = "\"\"\"";
const TRIPLE_SINGLE: &str = "'''";

const SLASHES: Rules = &[line("//"), block("/*", "*/")];
const NESTING_SLASHES: Rules = &[line("//"), nested("/*", "*/")];
const HASH: Rules = &[line("#")];
const STRINGS: Rules = &[string(DOUBLE), string(SINGLE)];
const TRIPLE_STRINGS: Rules = &[long(TRIPLE_DOUBLE), long(TRIPLE_SINGLE)];
const STRING_AND_CHAR: Rules = &[string(DOUBLE), measured(SINGLE, character)];
/// For languages in which a name may end in a prime, as `x'` does.
const PRIMED_CHAR: Rules = &[measured(SINGLE, character).only(not_after_word)];
const DOLLAR_TEMPLATE: Rules = &[string(DOUBLE).hole("${")];
const REGEX: Rules = &[measured("/", regex).only(value_start)];
const SCRIPT_HEREDOC: Rules = &[heredoc("<<", strict_heredoc_name)];
const SQL_STRINGS: Rules = &[long(SINGLE).raw(), string(DOUBLE).raw(), string("`").raw()];
const XML: Rules = &[
    block("<!--", "-->"),
    verbatim("<![CDATA[", "]]>"),
    string(DOUBLE).raw().only(after_equals),
    string(SINGLE).raw().only(after_equals),
];
const SCRIPT_AND_STYLE: Rules = &[
    embedded("<script", "</script", ".js").only(tag_name_end),
    embedded("<SCRIPT", "</script", ".js").only(tag_name_end),
    embedded("<style", "</style", ".scss").only(tag_name_end),
    embedded("<STYLE", "</style", ".scss").only(tag_name_end),
];
const TEMPLATE_COMMENTS: Rules = &[
    block("{#", "#}").only(not_before_word),
    block("{% comment %}", "{% endcomment %}"),
    block("{{!--", "--}}"),
    block("{{!", "}}"),
    block("{{--", "--}}"),
    block("{{/*", "*/"),
    block("{{- /*", "*/"),
    block("{/*", "*/"),
    block("<%--", "--%>"),
    block("<%#", "%>"),
    block("<%!--", "--%>"),
    block("@*", "*@"),
];

#[rustfmt::skip]
pub static LANGUAGES: &[Language] = &[
    Language::new(".c .h .cc .cpp .cxx .c++ .hh .hpp .hxx .inl .ino .cu .cuh .mm .glsl .hlsl .vert .frag .metal .wgsl",
        &[SLASHES, &[fenced("R\"", cpp_raw)], STRING_AND_CHAR]),
    // Objective-C and MATLAB share an extension.
    Language::new(".m", &[SLASHES, &[block("%{", "%}"), line("%").only(first_on_line)], STRING_AND_CHAR]),
    Language::new(".go go.mod go.work", &[SLASHES, STRING_AND_CHAR, &[long("`").raw()]]),
    Language::new(".rs .ron", &[NESTING_SLASHES, &[
        fenced("r\"", hash_fence).only(rust_raw_prefix), fenced("r#", hash_fence).only(rust_raw_prefix),
        long(DOUBLE), measured(SINGLE, character),
    ]]),
    Language::new(".java", &[SLASHES, &[long(TRIPLE_DOUBLE)], STRING_AND_CHAR]),
    Language::new(".kt .kts .scala .sc .sbt",
        &[NESTING_SLASHES, &[long(TRIPLE_DOUBLE).raw()], DOLLAR_TEMPLATE, &[measured(SINGLE, character)]]),
    Language::new(".groovy .gradle jenkinsfile !groovy", &[SLASHES, TRIPLE_STRINGS, DOLLAR_TEMPLATE, STRINGS, REGEX]),
    Language::new(".cs .csx", &[SLASHES, &[
        fenced(TRIPLE_DOUBLE, quote_fence), measured("@\"", doubled_quotes), measured("@$\"", doubled_quotes),
    ], STRING_AND_CHAR]),
    Language::new(".swift", &[NESTING_SLASHES, &[
        fenced("#", hash_fence), long(TRIPLE_DOUBLE).hole("\\("), string(DOUBLE).hole("\\("),
    ]]),
    Language::new(".dart", &[NESTING_SLASHES, &[
        verbatim("r'''", TRIPLE_SINGLE), verbatim("r\"\"\"", TRIPLE_DOUBLE),
        verbatim("r'", SINGLE), verbatim("r\"", DOUBLE),
    ], TRIPLE_STRINGS, DOLLAR_TEMPLATE, &[string(SINGLE).hole("${")]]),
    Language::new(".zig .zon", &[&[line("//"), line("\\\\").docstring(|_| false)], STRING_AND_CHAR]),
    Language::new(".d", &[SLASHES, &[nested("/+", "+/"), long("`").raw()], STRING_AND_CHAR]),
    Language::new(".proto .sol .json .jsonc .json5 .jsonl .map .prisma", &[SLASHES, STRINGS]),
    Language::new(".v .sv .svh", &[SLASHES, &[string(DOUBLE)]]),
    Language::new(".js .mjs .cjs .jsx .ts .mts .cts .tsx .qml !node !deno !bun", &[&[
        line("//").only(outside_jsx_url), block("/*", "*/"), long("`").hole("${"),
        string(DOUBLE).only(outside_jsx_word), string(SINGLE).only(outside_jsx_word),
    ], REGEX]),
    Language::new(".css", &[&[block("/*", "*/")], STRINGS]),
    Language::new(".scss .sass .less .styl", &[&[line("//").only(outside_url), block("/*", "*/")], STRINGS]),
    Language::new(".html .htm .xhtml .vue .svelte .hbs .mustache .ejs .erb .heex .jsp .cshtml .razor .twig .gohtml",
        &[XML, SCRIPT_AND_STYLE, TEMPLATE_COMMENTS]),
    Language::new(".astro", &[&[embedded("---", "\n---", ".ts").only(file_start)], XML, SCRIPT_AND_STYLE, TEMPLATE_COMMENTS]),
    Language::new(".xml .xsd .xsl .xslt .svg .plist .xaml .csproj .props .targets", &[XML]),
    Language::new(".php .phtml !php", &[
        &[embedded("<?php", "?>", "<?php"), embedded("<?=", "?>", "<?php")], XML, SCRIPT_AND_STYLE, TEMPLATE_COMMENTS,
    ]),
    Language::new("<?php", &[SLASHES, &[plain("#["), heredoc("<<<", heredoc_name), long(DOUBLE), long(SINGLE)], HASH]),
    Language::new(".py .pyi .pyw .pyx .bzl .bazel .star .gd sconstruct !python !pypy", &[HASH, &[
        long(TRIPLE_DOUBLE).docstring(statement_start), long(TRIPLE_SINGLE).docstring(statement_start),
        string(DOUBLE).docstring(statement_start), string(SINGLE).docstring(statement_start),
    ]]).counting_brackets(),
    Language::new(".rb .rake .gemspec .cr gemfile rakefile podfile vagrantfile !ruby", &[HASH, &[
        block("=begin", "\n=end").only(first_column), quoting("$"), quoting("?").only(ruby_character),
        long(DOUBLE).hole("#{"), long(SINGLE), measured("%", quote_operator).only(not_after_word),
    ], REGEX, SCRIPT_HEREDOC]),
    Language::new(".pl .pm .t !perl", &[HASH, &[
        block("=", "\n=cut").only(perl_documentation), quoting("$"), plain("\\#"),
        long(DOUBLE), long(SINGLE).only(not_after_word),
        measured("q", quote_operator).only(perl_operator), measured("m", quote_operator).only(perl_operator),
        measured("s", quote_operator).only(perl_operator), measured("tr", quote_operator).only(perl_operator),
    ], REGEX, SCRIPT_HEREDOC]),
    Language::new(".sh .bash .zsh .ksh .fish .bats .bashrc .zshrc .profile .envrc pkgbuild !sh !bash !zsh !dash !ksh !fish", &[&[
        line("#").only(shell_word_start), quoting("\\"), long(DOUBLE).hole("$("),
        verbatim("$'", SINGLE).escape(Some(b'\\')), long(SINGLE).raw(),
        plain("<<<"), heredoc("<<", heredoc_name),
    ]]),
    Language::new(".ps1 .psm1 .psd1 !pwsh", &[&[
        block("<#", "#>"), line("#").only(not_after_word), quoting("`"), verbatim("@\"", "\n\"@"), verbatim("@'", "\n'@"),
        long(DOUBLE).escape(Some(b'`')), long(SINGLE).raw(),
    ]]),
    Language::new(".bat .cmd", &[&[
        line("::"), line("REM").only(whole_word), line("Rem").only(whole_word), line("rem").only(whole_word),
        string(DOUBLE).raw(),
    ]]),
    Language::new(".mk .mak .just makefile gnumakefile justfile .awk .tcl .r .rprofile !awk !tclsh !rscript",
        &[&[quoting("\\"), plain("$#"), plain("${#")], HASH, STRINGS]),
    Language::new(".dockerfile dockerfile containerfile .env .conf .gitignore .dockerignore .gitattributes codeowners requirements.txt",
        &[&[line("#").only(after_blank), string(DOUBLE), string(SINGLE).only(not_after_word)]]),
    Language::new(".ini .cfg .editorconfig .gitconfig .service .properties",
        &[&[line("#").only(after_blank), line(";").only(after_blank), line("!").only(first_on_line), string(DOUBLE)]]),
    Language::new(".cmake cmakelists.txt", &[
        &[fenced("#[", long_bracket).comment(), fenced("[", long_bracket), quoting("\\"), long(DOUBLE)], HASH,
    ]),
    Language::new(".yaml .yml", &[&[
        line("#").only(after_blank), string(DOUBLE).only(yaml_value_start),
        measured(SINGLE, doubled_apostrophes).only(yaml_value_start),
    ]]),
    Language::new(".toml cargo.lock pipfile",
        &[HASH, &[long(TRIPLE_DOUBLE), long(TRIPLE_SINGLE).raw(), string(DOUBLE), string(SINGLE).raw()]]),
    Language::new(".tf .tfvars .hcl", &[HASH, SLASHES, DOLLAR_TEMPLATE, SCRIPT_HEREDOC]),
    Language::new(".nix", &[HASH, &[block("/*", "*/"), long(DOUBLE).hole("${"), long("''").raw().only(not_after_word)]]),
    Language::new(".graphql .gql", &[HASH, &[long(TRIPLE_DOUBLE).comment(), string(DOUBLE)]]),
    Language::new(".sql .psql .ddl", &[&[line("--"), block("/*", "*/"), line("#").only(first_on_line)], SQL_STRINGS]),
    Language::new(".lua !lua !luajit",
        &[&[fenced("--[", long_bracket).comment(), line("--"), fenced("[", long_bracket)], STRINGS]),
    Language::new(".hs .elm .purs", &[&[line("--"), nested("{-", "-}"), long(TRIPLE_DOUBLE), string(DOUBLE)], PRIMED_CHAR]),
    Language::new(".ml .mli", &[&[nested("(*", "*)"), verbatim("{|", "|}"), long(DOUBLE)], PRIMED_CHAR]),
    Language::new(".fs .fsi .fsx", &[&[
        line("//"), plain("(*)"), nested("(*", "*)"), long(TRIPLE_DOUBLE).raw(), measured("@\"", doubled_quotes), long(DOUBLE),
    ], PRIMED_CHAR]),
    Language::new(".ex .exs !elixir", &[HASH, &[
        quoting("?").only(not_after_word), long(TRIPLE_DOUBLE).docstring(after_doc_attribute),
        string(DOUBLE).hole("#{").docstring(after_doc_attribute), string(SINGLE),
    ]]),
    Language::new(".erl .hrl !escript", &[&[line("%"), quoting("$\\"), quoting("$"), long(DOUBLE), string(SINGLE)]]),
    Language::new(".clj .cljs .cljc .edn .lisp .el .scm .rkt", &[&[
        line(";"), nested("#|", "|#"), quoting("\\"), long(DOUBLE).docstring(below_lisp_definition),
    ]]),
    Language::new(".jl !julia", &[&[
        nested("#=", "=#"), line("#"), long(TRIPLE_DOUBLE).docstring(statement_start), long(DOUBLE).docstring(statement_start),
    ], PRIMED_CHAR]).counting_brackets(),
    Language::new(".nim .nims", &[&[nested("#[", "]#"), line("#"), long(TRIPLE_DOUBLE).raw()], STRING_AND_CHAR]),
    Language::new(".vb .vbs .bas", &[&[line(SINGLE), line("REM").only(whole_word), string(DOUBLE).raw()]]),
    Language::new(".pas .dpr", &[&[line("//"), block("{", "}"), block("(*", "*)"), string(SINGLE).raw()]]),
    Language::new(".adb .ads .vhd .vhdl", &[&[line("--"), string(DOUBLE).raw(), measured(SINGLE, character)]]),
    Language::new(".f90 .f95 .f03 .f08", &[&[line("!"), string(DOUBLE).raw(), string(SINGLE).raw()]]),
    Language::new(".tex .sty .cls", &[&[quoting("\\"), line("%")]]),
    Language::new(".vim .vimrc", &[&[line(DOUBLE).only(first_on_line), string(DOUBLE), line(DOUBLE), string(SINGLE).raw()]]),
    // Assemblers disagree on the comment sign, so each of them counts.
    Language::new(".s .asm", &[SLASHES, &[line(";"), line("#").only(not_before_word), line("@").only(not_before_word)], STRING_AND_CHAR]),
];
