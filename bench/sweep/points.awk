# Reads the sweep's samples: panel, place, its number, way, messages a second, and a cache line's nanoseconds.

BEGIN { ways = split("ucx libfabric stream job vipl verbs native", way_name, " ") }

$1 != name[panels] { name[++panels] = $1 }

$2 != label[panels, places[panels]] {
    label[panels, ++places[panels]] = $2
    number[panels, places[panels]] = $3
}

{
    point = panels SUBSEP places[panels]
    rate[point, $4] = $5
    line[point] = $6
    if (is_peer($4) && $5 > best[point] + 0) {
        best[point] = $5
        best_way[point] = $4
    }
}

function is_peer(way) {
    return way == "ucx" || way == "libfabric"
}

function is_by_size(panel) {
    return name[panel] !~ /, by /
}

# In bytes a second where the size varies, and otherwise in messages.
function speed(panel, place, way) {
    return rate[panel, place, way] * (is_by_size(panel) ? number[panel, place] : 1)
}

function figure(panel, place, way) {
    if (name[panel] ~ /latency/)
        return sprintf("%.3g us", 1e6 / rate[panel, place, way])
    if (is_by_size(panel) && number[panel, place] >= 1024)
        return sprintf("%.3g GB/s", speed(panel, place, way) / 1e9)
    return sprintf("%.3g M/s", rate[panel, place, way] / 1e6)
}
