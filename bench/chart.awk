# The SVG chart: a bar for each row that has a reference, on a scale where right is always better. Runs after
# svg.awk and summary.awk.

BEGIN {
    WIDTH = 900; TOP = 74; PITCH = 17; GAP = 7
    ONE_X = 600; DOUBLING = 108; LEAST = 0.25; MOST = 4
    color["met"] = "#2b7bba"; color["missed"] = "#d9641e"; color[""] = "#9aa3ab"
}

function speedup(row, value) {
    return more_is_better(row) ? value : 1 / value
}

function x_of(times) {
    return ONE_X + DOUBLING * log(times < LEAST ? LEAST : times > MOST ? MOST : times) / log(2)
}

function bar(row, verdict, y,    x, svg) {
    svg = text(215, y + 11, "", way[row] " / " reference[row])
    svg = svg box(ONE_X, x_of(speedup(row, ratio)), y + 1, 12, color[verdict])
    if (verdict != "") {
        x = x_of(speedup(row, goal))
        svg = svg box(x - 1, x + 1, y - 1, 16, "#111")
    }
    return svg text(WIDTH - 16, y + 11, "text-anchor='end'", sprintf("%.2fx", speedup(row, ratio)))
}

function key(x, width, fill, words) {
    return box(x, x + width, 35, 12, fill) text(x + width + 5, 45, "", words)
}

END {
    y = TOP - GAP
    for (row = 0; row < rows; row++) {
        verdict = summarize(row)
        if (reference[row] == "-" || verdict == "not measured")
            continue
        if (work[row] != heading) {
            heading = work[row]
            y += GAP
            bars = bars box(16, WIDTH - 16, y - 5, 1, "#e6e8ea") text(16, y + 11, "", heading)
        }
        bars = bars bar(row, verdict, y)
        y += PITCH
    }
    begin_chart(WIDTH, y + 16, "Viaduct's speed, as a multiple of each reference's")
    printf "%s", key(16, 12, color["met"], "met") key(72, 12, color["missed"], "missed")
    printf "%s", key(148, 12, color[""], "no target") key(238, 2, "#111", "target")
    for (times = LEAST; times <= MOST; times *= 2) {
        x = x_of(times)
        printf "%s", box(x - 0.5, x + 0.5, TOP - 5, y - TOP + 5, times == 1 ? "#777" : "#d5d9dc")
        printf "%s", text(x, TOP - 11, "text-anchor='middle'", times "x")
    }
    print bars "</svg>"
}
