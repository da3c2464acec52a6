# Every figure of the sweep, as text. Runs after points.awk.

END {
    for (panel = 1; panel <= panels; panel++) {
        printf "%s%s\n%8s %7s", (panel > 1 ? "\n" : ""), name[panel], "", "line ns"
        for (way = ways; way; way--)
            printf " %11s", way_name[way]
        for (place = 1; place <= places[panel]; place++) {
            printf "\n%8s %7d", label[panel, place], line[panel, place]
            for (way = ways; way; way--)
                printf " %11s", (((panel, place, way_name[way]) in rate) ? figure(panel, place, way_name[way]) : "")
        }
        print ""
    }
}
