# compare-rbspy.rb COLLAPSED STATS, with `go tool pprof -raw` of the same run as input.
# A function's share is of the samples whose innermost method or block it is. In a stripped Ruby 3.1, rbspy names no class
# and no C method. So both sides go without classes, and count a C method with its caller.
require "json"

def key(name, file)
  label = name.sub(/ \([^()]*\.\w+(:\d+)?\)\z/, "").sub(/[A-Z][\w:]*[#.]/, "")
  "#{label} (#{File.basename(file)})"
end

def count_ours(raw)
  ruby = raw[/^(\d+): \S+ \[ruby\]/, 1]
  # A file that `eval` was given may have spaces in its name. A C method has no file.
  locations = raw.scan(/^ *(\d+): 0x\h+ M=#{ruby} (.*?) (inline template|\S+):\d+:\d+ s=/)
  keys = locations.to_h { |id, name, file| [id, key(name, file)] }
  raw.scan(/^ +(\d+) +\d+: ([\d ]+)$/).each_with_object(Hash.new(0)) do |(samples, ids), counts|
    leaf = keys.values_at(*ids.split).compact.first
    counts[leaf] += samples.to_i if leaf
  end
end

def count_theirs(collapsed)
  collapsed.scan(/^(.*) (\d+)$/).each_with_object(Hash.new(0)) do |(stack, samples), counts|
    leaf = stack.split(";").grep_v(/ \[c function\]/).last or next
    counts[key(*leaf.sub(/:\d+\z/, "").split(" - ", 2))] += samples.to_i
  end
end

sides = [count_ours($stdin.read), count_theirs(File.read(ARGV[0]))]
abort "One of the two profiles has no Ruby frames." if sides.any?(&:empty?)
totals = sides.map { |counts| counts.values.sum }
rows = sides.flat_map(&:keys).uniq.map { |name| [name, *sides.zip(totals).map { |counts, all| 100.0 * counts[name] / all }] }
rows.max_by(20) { |_, *shares| shares.max }.each do |name, ours, theirs|
  puts format("%-56.56s %8.1f %8.1f %8.1f", name, ours, theirs, ours - theirs)
end
stats = JSON.parse(File.read(ARGV[1]))
flawed = stats.values_at("truncated", "unnamed_runtime_frame", "interpreter_native_only").sum
puts format("At least %.1f%% of %d stacks are whole and have every Ruby frame's name. rbspy took %d samples.",
            100 - (100.0 * flawed / stats["recorded"]), stats["recorded"], totals[1])
