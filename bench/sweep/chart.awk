# The sweep's chart: each way's speed over the better peer's, in a small panel for each work. Runs after svg.awk and
# points.awk. Ratios, unlike speeds, can be joined by a line although the CPUs have moved in between.

BEGIN {
    COLUMNS = 3; WIDTH = 296; HEIGHT = 128; TOP = 62; LEFT = 44; PLOT_WIDTH = 244; PLOT_HEIGHT = 84
    LEAST = 0.25; MOST = 16
    color["native"] = "#1f6fb2"; color["verbs"] = "#e07b1a"; color["vipl"] = "#2e9958"
    color["job"] = "#9a5bc4"; color["stream"] = "#d1495b"; color["ucx"] = "#333"; color["libfabric"] = "#999"
    split("1 1K 1M 1G", size_name, " ")
}

function x_of(value) {
    return left + (last > first ? PLOT_WIDTH * log(value / first) / log(last / first) : PLOT_WIDTH / 2)
}

function y_of(ratio) {
    return top + PLOT_HEIGHT * log(MOST / (ratio < LEAST ? LEAST : ratio > MOST ? MOST : ratio)) / log(MOST / LEAST)
}

function stroke(way, points) {
    return sprintf("<polyline points='%s' fill='none' stroke='%s' stroke-width='%s' stroke-linejoin='round'%s/>\n",
                   points, color[way], is_peer(way) ? 1 : 1.5, is_peer(way) ? " stroke-dasharray='3 2'" : "")
}

function tick(value, words) {
    if (value < first || value > last)
        return ""
    return box(x_of(value) - 0.5, x_of(value) + 0.5, top + PLOT_HEIGHT, 3, "#777") \
           text(x_of(value), top + PLOT_HEIGHT + 13, "font-size='10' text-anchor='middle'", words)
}

function axes(panel,    svg, ratio, place, i) {
    svg = box(left, left + PLOT_WIDTH, y_of(1), y_of(LEAST) - y_of(1), "#fbeeea")
    for (ratio = LEAST; ratio <= MOST; ratio *= 4) {
        svg = svg box(left, left + PLOT_WIDTH, y_of(ratio) - 0.5, 1, "#dfe2e5")
        svg = svg text(left - 4, y_of(ratio) + 3, "font-size='10' text-anchor='end'", ratio "x")
    }
    for (i = 0; is_by_size(panel) && i <= 6; i++)
        svg = svg tick(32 ^ i, (i % 2 ? 32 : 1) substr(size_name[int(i / 2) + 1], 2))
    for (place = 1; !is_by_size(panel) && place <= places[panel]; place++)
        svg = svg tick(number[panel, place], label[panel, place])
    return svg text(left, top - 5, "font-weight='bold' font-size='11'", name[panel])
}

function draw(panel,    way, place, points) {
    left = LEFT + (panel - 1) % COLUMNS * WIDTH
    top = TOP + 16 + int((panel - 1) / COLUMNS) * HEIGHT
    first = number[panel, 1]
    last = number[panel, places[panel]]
    printf "%s", axes(panel)
    for (way = 1; way <= ways; way++) {
        points = ""
        for (place = 1; place <= places[panel]; place++)
            if ((panel, place, way_name[way]) in rate && (panel, place) in best_way)
                points = points sprintf("%.0f,%.0f ", x_of(number[panel, place]),
                                        y_of(rate[panel, place, way_name[way]] / best[panel, place]))
        if (points)
            printf "%s", stroke(way_name[way], points)
    }
}

END {
    begin_chart(COLUMNS * WIDTH + 20, TOP + int((panels + COLUMNS - 1) / COLUMNS) * HEIGHT,
                "Speed as a multiple of the better peer's, by bytes in a message, queue pairs or threads")
    for (way = ways; way; way--) {
        left = 16 + (ways - way) * 90
        printf "%s", stroke(way_name[way], left ",41 " left + 20 ",41") text(left + 25, 45, "", way_name[way])
    }
    for (panel = 1; panel <= panels; panel++)
        draw(panel)
    print "</svg>"
}
