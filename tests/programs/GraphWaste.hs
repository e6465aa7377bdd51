-- 300 copies of one String, 200 of one ByteString, and 500 small ByteStrings that are all that is
-- left of as many pinned blocks. Prints "ready" and waits on stdin.
module Main where

import Control.Exception (evaluate)
import Control.Monad (forM)
import qualified Data.ByteString as Bytes
import System.IO
import System.Mem (performMajorGC)

{-# NOINLINE word #-}
word :: Int -> String
word n = replicate (50 + n `div` 1000) 'w'

{-# NOINLINE filled #-}
filled :: Int -> Int -> IO Bytes.ByteString
filled size n = evaluate (Bytes.replicate size (fromIntegral (n `div` 1000)))

main :: IO ()
main = do
  strings <- forM [1 .. 300] (\n -> let s = word n in evaluate (sum (map fromEnum s)) >> return s)
  arrays <- forM [1 .. 200] (filled 5000)
  crumbs <- forM [1 .. 500] (\n -> filled 2000 n >> filled 2000 n >> filled 1900 n >> filled 24 n)
  performMajorGC
  putStrLn "ready" >> hFlush stdout
  _ <- isEOF
  print (length (concat strings), sum (map Bytes.last (arrays ++ crumbs)))
