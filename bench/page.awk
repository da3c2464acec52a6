# Reads the data file, and then prints the page's template with these filled in:
#   {ROW}       Three cells for the row that `compare --list` calls so: the peer's figure, ours, and our speed over its.
#   {best}      Which library was the best peer in the row on the same line.
#   {measured}  The machines and dates of the rows above it.

BEGIN { library["ucx"] = "UCX"; library["libfabric"] = "libfabric"; library["open_mpi"] = "Open MPI" }

FNR == NR {
    line[$1 ": " $2 ": " $3 " / " $4] = $0
    next
}

function figure(value) {
    if (value == "")
        return ""
    if ($5 != "us")
        return value " " $5
    return value + 0 < 1e3 ? value " µs" : value + 0 < 1e6 ? sprintf("%.3g ms", value / 1e3) : sprintf("%.3g s", value / 1e6)
}

function speed(    times, words) {
    if ($8 == "")
        return ""
    times = $5 ~ /\/s$/ ? $8 + 0 : 1 / $8
    words = sprintf(times >= 10 ? "%.0f" : times >= 1 ? "%.1f" : "%.2f", times)
    return words + 0 < 1 ? "**" words "x**" : words "x"
}

function fill_row(text,    name) {
    name = substr(text, RSTART + 1, RLENGTH - 2)
    if (!(name in line)) {
        print "publish: the data file has no row '" name "'" >"/dev/stderr"
        exit 1
    }
    $0 = line[name]
    if ($17 ~ /Not to be trusted/)
        print "publish: other work disturbed '" name "'" >"/dev/stderr"
    if (!seen[$14, $16]++)
        measured = measured (measured ? "; " : "") $14 ", " $16
    text = substr(text, 1, RSTART - 1) figure($7) " | " figure($6) " | " speed() substr(text, RSTART + RLENGTH)
    match($12, /ucx|libfabric|open_mpi/)
    sub(/[{]best[}]/, library[substr($12, RSTART, RLENGTH)], text)
    return text
}

{
    sub(/[{]measured[}]/, measured)
    print match($0, /[{][a-z]+: [^}]*[}]/) ? fill_row($0) : $0
}
