# What the charts are drawn with.

function text(x, y, attributes, words) {
    gsub(/&/, "\\&amp;", words)
    gsub(/</, "\\&lt;", words)
    return sprintf("<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, attributes, words)
}

function box(x1, x2, y, height, fill) {
    return sprintf("<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n",
                   x1 < x2 ? x1 : x2, y, x1 < x2 ? x2 - x1 : x1 - x2, height, fill)
}

function begin_chart(width, height, title) {
    printf "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d'", width, height
    print " width='" width "' font-family='sans-serif' font-size='12' fill='#222'>"
    printf "%s", box(0, width, 0, height, "#fff") text(16, 24, "font-size='15' font-weight='bold'", title)
}
