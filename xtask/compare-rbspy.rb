# compare-rbspy.rb COLLAPSED STATS, with `go tool pprof -raw` of the same run as input.
# A function's share is of the samples whose innermost Ruby frame it is. rbspy gives no class before Ruby 3.3, so both
# sides go without.
require "json"

def key(name, file)
  label = name.sub(/ \([^()]*\.\w+(:\d+)?\)\z/, "").sub(/[A-Z][\w:]*[#.]/, "")
  file.empty? ? label : "#{label} (#{File.basename(file)})"
end

def count_ours(raw)
  ruby = raw[/^(\d+): \S+ \[ruby\]/, 1]
  keys = raw.scan(/^ *(\d+): 0x\h+ M=#{ruby} (.*?) (\S*):\d+:\d+ s=/).to_h { |id, name, file| [id, key(name, file)] }
  raw.scan(/^ +(\d+) +\d+: ([\d ]+)$/).each_with_object(Hash.new(0)) do |(samples, ids), counts|
    leaf = keys.values_at(*ids.split).compact.first
    counts[leaf] += samples.to_i if leaf
  end
end

def count_theirs(collapsed)
  collapsed.scan(/([^;\n]*) - ([^;\n]*?)(?::\d+)? (\d+)$/).each_with_object(Hash.new(0)) do |(name, file, samples), counts|
    is_c_method = name.end_with?(" [c function]")
    counts[key(name.delete_suffix(" [c function]"), is_c_method ? "" : file)] += samples.to_i
  end
end

sides = [count_ours($stdin.read), count_theirs(File.read(ARGV[0]))]
totals = sides.map { |counts| counts.values.sum }
rows = sides.flat_map(&:keys).uniq.map { |name| [name, *sides.zip(totals).map { |counts, all| 100.0 * counts[name] / all }] }
rows.max_by(20) { |_, *shares| shares.max }.each do |name, ours, theirs|
  puts format("%-56.56s %8.1f %8.1f %8.1f", name, ours, theirs, ours - theirs)
end
stats = JSON.parse(File.read(ARGV[1]))
flawed = stats.values_at("truncated", "unnamed_runtime_frame", "interpreter_native_only").sum
puts format("At least %.1f%% of %d stacks are whole and have every Ruby frame's name. rbspy took %d samples.",
            100 - 100.0 * flawed / stats["recorded"], stats["recorded"], totals[1])
