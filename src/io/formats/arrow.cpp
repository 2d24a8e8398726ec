#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/api/reader.h>
#include <parquet/arrow/schema.h>

extern "C" {
#include "arrow.h"
}

namespace
{

constexpr int64_t BLOCK_ROW_COUNT = 16384;
constexpr int64_t LEVEL_BATCH_COUNT = 4096;
constexpr int64_t BUFFER_BYTES = 256 << 10;

struct Block {
    int64_t first_row = 0, row_count = 0;
    size_t width = 1, element_size = 0;
    std::unique_ptr<char[]> bytes;
    std::unique_ptr<bool[]> is_null;
};

/* The decoder of one column in one row group. */
struct ChunkDecoder {
    std::mutex mutex;
    std::shared_ptr<parquet::ColumnReader> reader;
    int64_t row = 0;
    /* The levels of a list or string column, and its non-null values, read but in no block yet. */
    std::vector<int16_t> definition_levels, repetition_levels;
    std::string values;
    std::vector<size_t> value_ends;
};

struct Column {
    const parquet::ColumnDescriptor *descriptor = nullptr;
    std::string name, unit;
    stored_type type = {};
    std::mutex mutex; /* Guards the two maps; never held during I/O. */
    std::map<int, std::shared_ptr<ChunkDecoder>> decoders;  /* By row group. */
    std::map<int64_t, std::shared_ptr<const Block>> blocks; /* By first row. */
};

} // namespace

struct arrow_file {
    std::unique_ptr<parquet::ParquetFileReader> reader;
    std::vector<int64_t> group_offsets = {0}; /* Each row group's first row, then the row count. */
    std::deque<Column> columns;
    size_t max_string_size = 0;
};

namespace
{

void set_error(arrow_error *error, const std::exception &exception)
{
    std::snprintf(error->message, sizeof error->message, "%s", exception.what());
}

stored_type describe_type(const parquet::ColumnDescriptor &descriptor)
{
    if (descriptor.max_repetition_level() > 1 || descriptor.logical_type()->is_decimal())
        return {};
    const stored_kind integer_kind =
        descriptor.sort_order() == parquet::SortOrder::UNSIGNED ? STORED_UNSIGNED : STORED_SIGNED;
    switch (descriptor.physical_type()) {
    case parquet::Type::FLOAT:
        return {STORED_FLOAT, 4};
    case parquet::Type::DOUBLE:
        return {STORED_FLOAT, 8};
    case parquet::Type::INT32:
        return {integer_kind, 4};
    case parquet::Type::INT64:
        return {integer_kind, 8};
    case parquet::Type::BOOLEAN:
        return {STORED_BOOLEAN, 1};
    case parquet::Type::BYTE_ARRAY:
        return {STORED_STRING};
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
        return descriptor.logical_type()->is_float16() ? stored_type{STORED_FLOAT, 2}
                                                       : stored_type{};
    default:
        return {};
    }
}

std::string get_column_name(const parquet::ColumnDescriptor &descriptor)
{
    std::string name = descriptor.path()->ToDotString();
    for (const std::string_view suffix : {".list.element", ".list.item"})
        if (descriptor.max_repetition_level() > 0 && name.ends_with(suffix))
            name.resize(name.size() - suffix.size());
    return name;
}

void read_field_units(arrow_file &file)
{
    const auto metadata = file.reader->metadata();
    std::shared_ptr<arrow::Schema> schema;
    if (!parquet::arrow::FromParquetSchema(metadata->schema(),
                                           parquet::default_arrow_reader_properties(),
                                           metadata->key_value_metadata(), &schema)
             .ok())
        return;
    for (Column &column : file.columns) {
        const auto field = schema->GetFieldByName(column.name);
        for (const char *key : {"units", "unit"})
            if (field && field->metadata() && field->metadata()->Contains(key))
                column.unit = field->metadata()->value(field->metadata()->FindKey(key));
    }
}

[[noreturn]] void throw_truncation_error()
{
    throw std::range_error("it is truncated");
}

/* Decodes a column of one fixed-size value per row directly into the block. */
template <class Stored>
void decode_scalars(const Column &column, ChunkDecoder &decoder, Block &block)
{
    using Value = Stored::c_type;
    auto &reader = static_cast<parquet::TypedColumnReader<Stored> &>(*decoder.reader);
    block.element_size = sizeof(Value);
    block.bytes = std::make_unique_for_overwrite<char[]>(block.row_count * sizeof(Value));
    for (int64_t row = 0; row < block.row_count;) {
        Value *values = reinterpret_cast<Value *>(block.bytes.get()) + row;
        int16_t levels[LEVEL_BATCH_COUNT];
        int64_t value_count = 0;
        const int64_t row_count =
            reader.ReadBatch(std::min(LEVEL_BATCH_COUNT, block.row_count - row), levels, nullptr,
                             values, &value_count);
        if (row_count == 0)
            throw_truncation_error();
        if (value_count < row_count && !block.is_null)
            block.is_null = std::make_unique<bool[]>(block.row_count);
        for (int64_t i = row_count - 1; i >= value_count; i--) {
            const bool is_null = levels[i] != column.descriptor->max_definition_level();
            block.is_null[row + i] = is_null;
            values[i] = is_null ? Value{} : values[--value_count];
        }
        row += row_count;
    }
}

/* Appends one batch to the decoder's levels and values. Returns false at the end of the chunk. */
template <class Stored>
bool read_levels(const Column &column, size_t max_string_size, ChunkDecoder &decoder)
{
    auto &reader = static_cast<parquet::TypedColumnReader<Stored> &>(*decoder.reader);
    typename Stored::c_type values[LEVEL_BATCH_COUNT];
    int16_t definition_levels[LEVEL_BATCH_COUNT] = {}, repetition_levels[LEVEL_BATCH_COUNT] = {};
    int64_t value_count = 0;
    const int64_t level_count = reader.ReadBatch(LEVEL_BATCH_COUNT, definition_levels,
                                                 repetition_levels, values, &value_count);
    decoder.definition_levels.insert(decoder.definition_levels.end(), definition_levels,
                                     definition_levels + level_count);
    decoder.repetition_levels.insert(decoder.repetition_levels.end(), repetition_levels,
                                     repetition_levels + level_count);
    if constexpr (std::is_arithmetic_v<typename Stored::c_type>)
        decoder.values.append(reinterpret_cast<const char *>(values), value_count * sizeof *values);
    else
        for (int64_t i = 0; i < value_count; i++) {
            size_t size = column.type.size;
            if constexpr (std::is_same_v<Stored, parquet::ByteArrayType>)
                size = std::min<size_t>(values[i].len, max_string_size);
            decoder.values.append(reinterpret_cast<const char *>(values[i].ptr), size);
            decoder.value_ends.push_back(decoder.values.size());
        }
    return level_count > 0;
}

template <class Item> void erase_prefix(std::vector<Item> &items, size_t count)
{
    items.erase(items.begin(), items.begin() + std::min(count, items.size()));
}

/* Moves the first `level_count` levels into the block, whose width is set. A short list is padded
 * with nulls. */
void move_levels(const Column &column, ChunkDecoder &decoder, size_t level_count, Block &block)
{
    block.element_size = std::max<size_t>(column.type.size, 1);
    for (size_t i = 0; i < decoder.value_ends.size(); i++)
        block.element_size = std::max(block.element_size,
                                      decoder.value_ends[i] - (i ? decoder.value_ends[i - 1] : 0));
    const size_t element_count = block.row_count * block.width, size = block.element_size;
    block.bytes = std::make_unique<char[]>(element_count * size);
    block.is_null = std::make_unique_for_overwrite<bool[]>(element_count);
    std::fill_n(block.is_null.get(), element_count, true);
    const int16_t non_null_level = column.descriptor->max_definition_level();
    size_t value_count = 0, offset = 0;
    for (size_t i = 0, row_count = 0, element = 0; i < level_count; i++, element++) {
        if (decoder.repetition_levels[i] == 0)
            element = block.width * row_count++;
        if (decoder.definition_levels[i] != non_null_level)
            continue;
        const size_t end =
            decoder.value_ends.empty() ? offset + size : decoder.value_ends.at(value_count);
        if (end > decoder.values.size())
            throw_truncation_error();
        std::memcpy(&block.bytes[element * size], &decoder.values[offset], end - offset);
        block.is_null[element] = false;
        offset = end;
        value_count++;
    }
    if (value_count == element_count)
        block.is_null.reset();
    erase_prefix(decoder.definition_levels, level_count);
    erase_prefix(decoder.repetition_levels, level_count);
    erase_prefix(decoder.value_ends, value_count);
    decoder.values.erase(0, offset);
    for (size_t &end : decoder.value_ends)
        end -= offset;
}

/* A row of lists ends only where the next starts, so the decoder reads ahead. */
template <class Stored>
void decode_records(const Column &column, size_t max_string_size, ChunkDecoder &decoder,
                    Block &block)
{
    size_t level_count = 0, length = 0;
    int64_t row_count = 0;
    for (; level_count < decoder.repetition_levels.size() ||
           read_levels<Stored>(column, max_string_size, decoder);
         level_count++) {
        if (decoder.repetition_levels[level_count] == 0) {
            if (row_count == block.row_count)
                break;
            row_count++;
            length = 0;
        }
        if (row_count == 0)
            throw_truncation_error();
        block.width = std::max(block.width, ++length);
    }
    if (row_count < block.row_count)
        throw_truncation_error();
    move_levels(column, decoder, level_count, block);
}

/* Decodes the block at decoder.row. If that is cheap, first skips to `skip_row`. */
template <class Stored>
std::shared_ptr<Block> decode_typed_block(const arrow_file &file, const Column &column,
                                          ChunkDecoder &decoder, int64_t skip_row, int64_t end_row)
{
    auto block = std::make_shared<Block>();
    const bool is_scalar = std::is_arithmetic_v<typename Stored::c_type> &&
                           column.descriptor->max_repetition_level() == 0;
    if (is_scalar && skip_row > decoder.row) {
        auto &reader = static_cast<parquet::TypedColumnReader<Stored> &>(*decoder.reader);
        if (reader.Skip(skip_row - decoder.row) != skip_row - decoder.row)
            throw_truncation_error();
        decoder.row = skip_row;
    }
    block->first_row = decoder.row;
    block->row_count = std::min(BLOCK_ROW_COUNT, end_row - decoder.row);
    if (is_scalar)
        decode_scalars<Stored>(column, decoder, *block);
    else
        decode_records<Stored>(column, file.max_string_size, decoder, *block);
    decoder.row += block->row_count;
    return block;
}

auto *select_block_decoder(parquet::Type::type type)
{
    switch (type) {
    case parquet::Type::FLOAT:
        return decode_typed_block<parquet::FloatType>;
    case parquet::Type::DOUBLE:
        return decode_typed_block<parquet::DoubleType>;
    case parquet::Type::INT32:
        return decode_typed_block<parquet::Int32Type>;
    case parquet::Type::INT64:
        return decode_typed_block<parquet::Int64Type>;
    case parquet::Type::BOOLEAN:
        return decode_typed_block<parquet::BooleanType>;
    case parquet::Type::BYTE_ARRAY:
        return decode_typed_block<parquet::ByteArrayType>;
    default:
        return decode_typed_block<parquet::FLBAType>;
    }
}

std::shared_ptr<const Block> find_block(Column &column, int64_t row)
{
    const std::lock_guard lock(column.mutex);
    auto next = column.blocks.upper_bound(row);
    if (next == column.blocks.begin())
        return nullptr;
    const auto &block = (--next)->second;
    return row < block->first_row + block->row_count ? block : nullptr;
}

std::shared_ptr<ChunkDecoder> get_decoder(Column &column, int group)
{
    const std::lock_guard lock(column.mutex);
    auto &decoder = column.decoders[group];
    if (!decoder)
        decoder = std::make_shared<ChunkDecoder>();
    return decoder;
}

/* Adds a block, and evicts the blocks and decoders outside [first_row, last_row]. */
void cache_block(const arrow_file &file, Column &column, std::shared_ptr<const Block> block,
                 int64_t first_row, int64_t last_row)
{
    const std::lock_guard lock(column.mutex);
    column.blocks[block->first_row] = std::move(block);
    std::erase_if(column.blocks, [&](const auto &entry) {
        return entry.first + entry.second->row_count <= first_row || entry.first > last_row;
    });
    std::erase_if(column.decoders, [&](const auto &entry) {
        return file.group_offsets[entry.first + 1] <= first_row ||
               file.group_offsets[entry.first] > last_row;
    });
}

void reset_decoder(ChunkDecoder &decoder)
{
    decoder.reader = nullptr;
    decoder.definition_levels = decoder.repetition_levels = {};
    decoder.values = {};
    decoder.value_ends = {};
}

/* Returns nullptr if the decoder is busy. It is released after each block, which the threads that
 * wait for earlier rows can then use. */
std::shared_ptr<const Block> load_block(arrow_file &file, size_t column_index, int64_t row,
                                        int64_t window_row_count, bool may_wait)
{
    Column &column = file.columns[column_index];
    const auto group_end = std::ranges::upper_bound(file.group_offsets, row);
    const int group = static_cast<int>(group_end - file.group_offsets.begin()) - 1;
    const int64_t group_first_row = group_end[-1];
    const int64_t skip_row = group_first_row + (row - window_row_count - group_first_row) /
                                                   BLOCK_ROW_COUNT * BLOCK_ROW_COUNT;
    for (;;) {
        if (auto block = find_block(column, row))
            return block;
        const auto decoder = get_decoder(column, group);
        std::unique_lock lock(decoder->mutex, std::try_to_lock);
        if (!lock && !may_wait)
            return nullptr;
        if (!lock)
            lock.lock();
        if (auto block = find_block(column, row))
            return block;
        std::shared_ptr<const Block> block;
        try {
            if (!decoder->reader || decoder->row > row) {
                reset_decoder(*decoder);
                decoder->reader =
                    file.reader->RowGroup(group)->Column(static_cast<int>(column_index));
                decoder->row = group_first_row;
            }
            block = select_block_decoder(column.descriptor->physical_type())(file, column, *decoder,
                                                                             skip_row, *group_end);
        } catch (...) {
            reset_decoder(*decoder);
            throw;
        }
        if (decoder->row == *group_end)
            reset_decoder(*decoder);
        cache_block(file, column, block, row - window_row_count, row + window_row_count);
        if (row < decoder->row)
            return block;
    }
}

} // namespace

arrow_file *arrow_open_file(const char *path, size_t max_string_size, arrow_error *error)
try {
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();
    properties.set_buffer_size(BUFFER_BYTES);
    auto file = std::make_unique<arrow_file>();
    file->max_string_size = max_string_size;
    file->reader = parquet::ParquetFileReader::OpenFile(path, false, properties);
    const auto metadata = file->reader->metadata();
    for (int i = 0; i < metadata->num_row_groups(); i++) {
        const int64_t row_count = metadata->RowGroup(i)->num_rows();
        if (row_count < 0)
            throw std::range_error("a row group has a negative row count");
        file->group_offsets.push_back(file->group_offsets.back() + row_count);
    }
    for (int i = 0; i < metadata->num_columns(); i++) {
        Column &column = file->columns.emplace_back();
        column.descriptor = metadata->schema()->Column(i);
        column.name = get_column_name(*column.descriptor);
        column.type = describe_type(*column.descriptor);
    }
    read_field_units(*file);
    return file.release();
} catch (const std::exception &exception) {
    set_error(error, exception);
    return nullptr;
}

void arrow_close_file(arrow_file *file)
{
    delete file;
}

int64_t arrow_get_row_count(const arrow_file *file)
{
    return file->group_offsets.back();
}

size_t arrow_get_column_count(const arrow_file *file)
{
    return file->columns.size();
}

arrow_column arrow_get_column(const arrow_file *file, size_t column_index)
{
    const Column &column = file->columns[column_index];
    return {column.name.c_str(), column.unit.c_str(), column.type,
            column.descriptor->max_repetition_level() > 0};
}

const char *arrow_get_metadata(const arrow_file *file, const char *key)
{
    const auto &metadata = file->reader->metadata()->key_value_metadata();
    const int index = metadata ? metadata->FindKey(key) : -1;
    return index < 0 ? nullptr : metadata->value(index).c_str();
}

arrow_status arrow_acquire_block(arrow_file *file, size_t column_index, int64_t row,
                                 int64_t window_row_count, bool may_wait, arrow_block *block,
                                 arrow_error *error)
try {
    const auto loaded = load_block(*file, column_index, row, window_row_count, may_wait);
    if (!loaded)
        return ARROW_BUSY;
    *block = {loaded->first_row,
              loaded->row_count,
              loaded->width,
              loaded->element_size,
              loaded->bytes.get(),
              loaded->is_null.get(),
              new std::shared_ptr<const Block>(loaded)};
    return ARROW_SUCCEEDED;
} catch (const std::exception &exception) {
    set_error(error, exception);
    return ARROW_FAILED;
}

void arrow_release_block(arrow_block *block)
{
    delete static_cast<std::shared_ptr<const Block> *>(block->owner);
}
