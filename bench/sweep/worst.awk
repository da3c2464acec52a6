# The sweep's worst ratios and its cliffs, as Markdown. Runs after points.awk.

BEGIN { BEHIND = 0.9; CLIFF = 0.6; SHOWN = 12 }

function note(kind, ratio, row) {
    ratios[kind, ++count[kind]] = ratio
    rows[kind, count[kind]] = row sprintf(" | %.2f |", ratio)
}

function print_worst(kind, heading,    shown, i, least) {
    if (count[kind])
        print "\n" heading "\n|---|--:|---|--:|--:|--:|"
    for (shown = 0; shown < SHOWN && shown < count[kind]; shown++) {
        least = 0
        for (i = 1; i <= count[kind]; i++)
            if ((kind, i) in ratios && (!least || ratios[kind, i] < ratios[kind, least]))
                least = i
        print rows[kind, least]
        delete ratios[kind, least]
    }
}

function examine(panel, place, way,    start, moved) {
    start = "| " name[panel] " | " label[panel, place] " | " way " | " figure(panel, place, way) " | "
    if ((panel, place) in best_way) {
        compared[way]++
        if (rate[panel, place, way] < BEHIND * best[panel, place])
            note(way, rate[panel, place, way] / best[panel, place],
                 start best_way[panel, place] ": " figure(panel, place, best_way[panel, place]))
    }
    if (!((panel, place - 1, way) in rate))
        return
    moved = line[panel, place] / line[panel, place - 1]
    if (moved < 1.5 && moved > 1 / 1.5 && speed(panel, place, way) < CLIFF * speed(panel, place - 1, way))
        note("cliff", speed(panel, place, way) / speed(panel, place - 1, way),
             start figure(panel, place - 1, way) " at " label[panel, place - 1])
}

END {
    for (panel = 1; panel <= panels; panel++)
        for (place = 1; place <= places[panel]; place++)
            for (way = 1; way <= ways; way++)
                if (!is_peer(way_name[way]) && (panel, place, way_name[way]) in rate)
                    examine(panel, place, way_name[way])
    for (way = ways; way; way--)
        if (way_name[way] in compared)
            printf "- %s is under %gx the better peer at %d of %d points.\n", way_name[way], BEHIND,
                count[way_name[way]], compared[way_name[way]]
    printf "- Cliffs, where a speed is under %gx that of the place before: %d.\n", CLIFF, count["cliff"]
    for (way = ways; way; way--)
        print_worst(way_name[way], "| Behind | At | Way | Viaduct | Peer | Ratio |")
    print_worst("cliff", "| Cliff | At | Way | Viaduct | Before | Ratio |")
}
