# Writes the manual's section 3 from the public headers: a page for each header, and one for each function and type
# that has a comment. usage: awk -v folder=FOLDER -f header-pages.awk HEADER...
#
# A header starts with a comment about itself. A comment that starts with "---- Title ----" begins a section. The rest
# is entries, with blank lines between them: a comment, and then a declaration or a run of them. A member's comment
# stands above it, or after it on its line. The first sentence of a comment is its page's summary.
#
# In a comment, a blank line parts paragraphs, " - " starts an item of a list, and `this` is an argument or a member.
# A line that is indented by two starts a row of a table, in which two spaces end the term.

BEGIN {
    escaped["\\"] = "\\e"
    escaped["-"] = "\\-"
    escaped["'"] = "\\(aq"
    escaped["\""] = "\\(dq"
    escaped["^"] = "\\(ha"
    escaped["~"] = "\\(ti"
}

# ---- From text to roff ----

function escape(text,    roff, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        roff = roff (c in escaped ? escaped[c] : c)
    }
    return roff
}

# The \& keeps a line that starts with a full stop from being a request.
function prose(text,    roff, word) {
    sub(/^ +/, "", text)
    while (match(text, /`[^`]+`|[A-Za-z_][A-Za-z0-9_]*\(\)/)) {
        word = substr(text, RSTART, RLENGTH)
        roff = roff escape(substr(text, 1, RSTART - 1))
        text = substr(text, RSTART + RLENGTH)
        if (word ~ /^`/)
            roff = roff "\\fI" escape(substr(word, 2, length(word) - 2)) "\\fR"
        else
            roff = roff "\\fB" substr(word, 1, length(word) - 2) "\\fR()"
    }
    return "\\&" roff escape(text) "\n"
}

function paragraphs(comment,    lines, count, i, line, roff, is_in_table) {
    count = split(comment, lines, "\n")
    for (i = 1; i <= count; i++) {
        line = lines[i]
        if (is_in_table && line !~ /^  /) {
            roff = roff ".RE\n"
            is_in_table = 0
        }
        if (line == "") {
            roff = roff ".PP\n"
        } else if (sub(/^ - /, "", line)) {
            roff = roff ".IP \\(bu 2\n" prose(line)
        } else if (sub(/^  /, "", line) && line !~ /^ /) {
            roff = roff (is_in_table++ ? "" : ".RS 0\n")
            if (match(line, /  +/))
                roff = roff ".TP\n\\fB" escape(substr(line, 1, RSTART - 1)) "\\fR\n" prose(substr(line, RSTART))
            else
                roff = roff ".IP \"\" 4\n" prose(line)
        } else {
            roff = roff prose(line)
        }
    }
    return roff (is_in_table ? ".RE\n" : "")
}

# A declaration that is too long for the page breaks after a comma or after a function's name, and hangs.
function code(text, depth,    roff) {
    sub(/__attribute__\(\(noreturn\)\)/, "_Noreturn", text)
    sub(/__attribute__\(\(.*\)\)\) /, "", text)
    gsub(/ +/, " ", text)
    sub(/^ /, "", text)
    text = escape(text)
    while (match(text, /[^,] /)) {
        roff = roff substr(text, 1, RSTART) "\\ "
        text = substr(text, RSTART + 2)
    }
    text = roff text
    if (match(text, /[a-z]\(/))
        text = substr(text, 1, RSTART + 1) "\\:" substr(text, RSTART + 2)
    return ".RS " (4 * depth + 8) "\n.ti -8n\n\\fB" text "\\fR\n.RE\n"
}

function summary(comment) {
    gsub(/\n/, " ", comment)
    gsub(/`/, "", comment)
    sub(/\.( .*)?$/, "", comment)
    return escape(comment ~ /^.[A-Z]/ ? comment : tolower(substr(comment, 1, 1)) substr(comment, 2))
}

# ---- Reading ----

function end_entry() {
    if (declaration != "") {
        entries++
        page_of[entries] = header_page
        section_of[entries] = section
        comment_of[entries] = entry_comment
        declaration_of[entries] = declaration
        body_of[entries] = body
        name_entry(entries)
        contents[header_page] = contents[header_page] subsection(entries)
    }
    declaration = body = comment = ""
}

function name_entry(entry,    text, name) {
    text = declaration_of[entry]
    if (match(text, /^(struct|enum) [a-z_0-9]+ [{]/)) {
        title_of[entry] = name = substr(text, 1, RLENGTH - 2)
        sub(/.* /, "", name)
    } else if (text ~ /^typedef/ && match(text, /[}] [A-Z_0-9]+; $/)) {
        title_of[entry] = name = substr(text, RSTART + 2, RLENGTH - 4)
    } else if (match(text, /(via_|Vip)[A-Za-z_0-9]+\(/)) {
        name = substr(text, RSTART, RLENGTH - 1)
        title_of[entry] = name "()"
        is_function[entry] = 1
    } else {
        title_of[entry] = text ~ /^typedef/ ? "Types" : "Constants"
    }
    if (name != "" && comment_of[entry] != "")
        entry_named[name] = entry
}

function end_comment() {
    if (!(header_page in about)) {
        about[header_page] = comment
    } else if (sub(/^---- /, "", comment)) {
        heading[++section] = substr(comment, 1, index(comment, " ----") - 1)
        sub(/^[^\n]*\n*/, "", comment)
        introduction[section] = comment
        contents[header_page] = contents[header_page] section_start(section)
    } else {
        return
    }
    comment = ""
}

FNR == 1 {
    end_entry()
    header = FILENAME
    sub(/^(.*\/)?include\//, "", header)
    header_page = substr(header, 1, length(header) - 2)
    sub(/\//, "-", header_page)
    header_of[header_page] = header
    section++
}

is_in_comment || /^ *\/\*/ {
    line = $0
    is_last = sub(/ *\*\/$/, "", line)
    sub(/^ *\/?\* ?/, "", line)
    comment = is_in_comment ? comment "\n" line : line
    is_in_comment = !is_last
    if (is_last)
        end_comment()
    next
}

!depth && (/^$/ || /^(#(if|endif|include|pragma)|#define [A-Z_]+$|extern "C"|[}]$|struct [A-Za-z_]+;)/) {
    end_entry()
    next
}

NF {
    line = unfinished $0
    unfinished = line ~ /\(.*,$/ && line !~ / = / ? line : ""
    if (unfinished != "")
        next
    if (declaration == "") {
        entry_comment = comment
        comment = ""
    }
    if (match(line, / +\/\* .*\*\/$/)) {
        comment = substr(line, RSTART, RLENGTH - 3)
        line = substr(line, 1, RSTART - 1)
        sub(/ *\/\* /, "", comment)
    }
    depth -= line ~ /^ *[}]/
    declaration = declaration line " "
    body = body code(line, depth) (comment == "" ? "" : ".RS " (4 * depth + 4) "\n" paragraphs(comment) ".RE\n")
    depth += line ~ /[{]$/
    comment = ""
}

# ---- Writing ----

function section_start(section) {
    return ".SH " escape(toupper(heading[section])) "\n" paragraphs(introduction[section])
}

function subsection(entry,    text) {
    text = paragraphs(comment_of[entry])
    return ".SS " title_of[entry] "\n" (is_function[entry] ? body_of[entry] ".PP\n" text : text ".PP\n" body_of[entry])
}

# Fills `names` with the names in `text` that have a page, in order and each once, and returns how many there are.
function find_names(text, except, names,    words, count, i, found, seen) {
    count = split(text, words, /[^A-Za-z0-9_]+/)
    for (i = 1; i <= count; i++)
        if (words[i] in entry_named && words[i] != except && !seen[words[i]]++)
            names[++found] = words[i]
    return found
}

function page_start(name, comment, header) {
    return ".TH " escape(name) " 3 \"\" viaduct Viaduct\n.nr HY 0\n.nh\n.ds AD l\n.ad l\n.ss 12 0\n" \
           ".SH NAME\n" escape(name) " \\- " summary(comment) "\n.SH SYNOPSIS\n.B #include <" header ">\n"
}

function write_page(name, roff,    file) {
    file = folder "/" name ".3"
    printf "%s", roff >file
    close(file)
}

function write_entry(name, entry,    page, roff, text, names, count, i) {
    page = page_of[entry]
    text = declaration_of[entry]
    roff = page_start(name, comment_of[entry], header_of[page])
    if (is_function[entry]) {
        roff = roff ".PP\n" body_of[entry] ".SH DESCRIPTION\n" paragraphs(comment_of[entry])
        count = find_names(substr(text, index(text, "(")), name, names)
    } else {
        roff = roff ".SH DESCRIPTION\n" paragraphs(comment_of[entry]) ".PP\n" body_of[entry]
    }
    if (introduction[section_of[entry]] != "")
        roff = roff section_start(section_of[entry])
    for (i = 1; i <= count; i++) {
        roff = roff (i == 1 ? ".SH TYPES\n" : "") subsection(entry_named[names[i]])
        text = text " " declaration_of[entry_named[names[i]]]
    }
    roff = roff ".SH SEE ALSO\n.BR " escape(page) " (3)\nhas the whole header, and the conventions that apply.\n.PP\n"
    count = find_names(comment_of[entry] " " text, name, names)
    for (i = 1; i <= count; i++)
        roff = roff ".BR " names[i] " (3),\n"
    write_page(name, roff ".BR viaduct (7)\n")
}

END {
    end_entry()
    for (page in about)
        write_page(page, page_start(page, about[page], header_of[page]) ".SH DESCRIPTION\n" paragraphs(about[page]) \
                         contents[page] ".SH SEE ALSO\n.BR viaduct (7)\n")
    for (name in entry_named)
        write_entry(name, entry_named[name])
}
