# Reads compare's rows, then its samples. summarize(row) gives table.awk and data.awk a row's medians and verdict.

BEGIN { percent["%core"] = "% of a core"; percent["%link"] = "% of the link"; percent["%resent"] = "% resent" }

FNR == NR {
    row = rows++
    work[row] = $1; way[row] = $2; metric[row] = $3; reference[row] = $4; target[row] = $5
    next
}

# The machine, the software, the date or a note.
NF == 2 {
    about[$1] = about[$1] (about[$1] ? " " : "") $2
    next
}

$2 > rounds { rounds = $2 }

# Without it, we might be compared with less than the best.
$6 == "failed" {
    spoilt[$1, $2] = 1
    next
}

$4 == "ours" { ours[$1, $2] = $6; line_us[$1, $2] = $3 }

$4 == "reference" && (!(($1, $2) in best) || (more_is_better($1) ? $6 > best[$1, $2] : $6 < best[$1, $2])) {
    best[$1, $2] = $6
    best_probe[$1, $2] = $5
}

function more_is_better(row) {
    return metric[row] ~ /\/s$|^%link$/
}

function unit(row) {
    return metric[row] ~ /_us$/ ? "us" : metric[row] in percent ? percent[metric[row]] : metric[row]
}

function rounded(value) {
    return sprintf(value >= 100 ? "%.0f" : value >= 10 ? "%.1f" : value >= 1 ? "%.2f" : "%.3g", value)
}

# Sorts values[1..count].
function median(values, count,    i, j, value) {
    for (i = 2; i <= count; i++) {
        value = values[i]
        for (j = i; j > 1 && values[j - 1] > value; j--)
            values[j] = values[j - 1]
        values[j] = value
    }
    return (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
}

# Sets count (of good rounds), our_figure, cache_line_us, their_figure, winner, ratio, least_ratio and most_ratio, and
# returns the verdict.
function summarize(row,    round, our_values, lines, their_values, ratios, wins, words, goal, value) {
    count = 0
    winner = ""
    for (round = 1; round <= rounds; round++) {
        if (!((row, round) in ours) || (row, round) in spoilt)
            continue
        our_values[++count] = ours[row, round]
        lines[count] = line_us[row, round]
        if (reference[row] == "-")
            continue
        their_values[count] = best[row, round]
        ratios[count] = ours[row, round] / best[row, round]
        if (++wins[best_probe[row, round]] > wins[winner] + 0)
            winner = best_probe[row, round]
    }
    if (!count)
        return "not measured"
    our_figure = median(our_values, count)
    cache_line_us = median(lines, count)
    if (reference[row] != "-") {
        their_figure = median(their_values, count)
        ratio = median(ratios, count)
        least_ratio = ratios[1]
        most_ratio = ratios[count]
    }
    if (split(target[row], words, " ") < 2)
        return ""
    goal = words[2] + 0
    value = words[2] ~ /x$/ ? ratio : our_figure
    return (words[1] == ">=" ? value >= goal : value <= goal) ? "met" : "missed"
}
