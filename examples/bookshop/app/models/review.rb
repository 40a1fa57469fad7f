# frozen_string_literal: true

# What a reader thought of a book.
class Review < ActiveRecord::Base
  # Bug: for each word, this searches the rest of the text.
  REPEATED_WORD = /\b(\w+)\b.*\b\1\b/m.freeze

  #: () -> bool
  def spam?
    REPEATED_WORD.match?(body)
  end
end
