# frozen_string_literal: true

# Sleeps in a method for each encoding that can spell one of these words in characters of up to three bytes, and prints
# a line once all do.
WORDS = %w[café größe счёт žluť λόγος שלום سلام สวัสดี 計算 ｶﾅ 鷗丂 计算 계산].freeze

def spellings(encoding)
  WORDS.filter_map do |word|
    name = "#{word}_#{encoding.name.tr('-', '_')}".encode(encoding)
    name if name.valid_encoding? && name.chars.all? { _1.bytesize < 4 }
  rescue EncodingError
    nil
  end
end

names = Encoding.list.select(&:ascii_compatible?).flat_map { spellings(_1) }
threads = names.filter_map do |name|
  Object.class_eval(['def ', name, '; sleep; end'].join)
  Thread.new { __send__(name) }
rescue SyntaxError
  nil
end
Thread.pass until threads.all?(&:stop?)
puts
$stdout.flush
sleep
