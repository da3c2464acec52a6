# A table's lines for the data file, which docs/bench.md describes. Runs after summary.awk.

END {
    OFS = "\t"
    print "table", "work", "way", "peer", "unit", "Viaduct's figure", "peer's figure", "ratio", "lowest ratio",
          "highest ratio", "rounds", "peer's probe", "cache line (us)", "machine", "software", "date", "note"
    for (row = 0; row < rows; row++) {
        if (summarize(row) == "not measured")
            continue
        compared = reference[row] != "-"
        print table, work[row], way[row], compared ? reference[row] : "", unit(row), rounded(our_figure),
              compared ? rounded(their_figure) OFS rounded(ratio) OFS rounded(least_ratio) OFS rounded(most_ratio) \
                       : OFS OFS OFS,
              count, winner, sprintf("%.2f", cache_line_us), about["machine"], about["software"], about["date"],
              about["note"]
    }
}
