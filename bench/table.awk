# The Markdown table that compare prints. Runs after summary.awk.

function with_unit(row, words) {
    return words (unit(row) ~ /^%/ ? "" : " ") unit(row)
}

function target_text(row,    words) {
    words = target[row]
    sub(/>=/, "≥", words)
    sub(/<=/, "≤", words)
    return words == "-" ? "" : words ~ /x$/ ? words : with_unit(row, words)
}

END {
    print "| Work | Way | Viaduct | Against | Its figure | Ratio (range) | Rounds | Target | Result |"
    print "|---|---|--:|---|--:|--:|--:|---|---|"
    for (row = 0; row < rows; row++) {
        verdict = summarize(row)
        measured = verdict != "not measured"
        compared = measured && reference[row] != "-"
        printf "| %s | %s | %s | %s | %s | %s | %d | %s | %s |\n", work[row], way[row],
            measured ? with_unit(row, rounded(our_figure)) : "",
            compared ? reference[row] ": " winner : "",
            compared ? with_unit(row, rounded(their_figure)) : "",
            compared ? sprintf("%.2f (%.2f to %.2f)", ratio, least_ratio, most_ratio) : "",
            count, target_text(row), verdict == "met" || verdict == "" ? verdict : "**" verdict "**"
    }
    print "\n" about["machine"] ". " about["software"] "." ("note" in about ? "\n" about["note"] : "")
}
